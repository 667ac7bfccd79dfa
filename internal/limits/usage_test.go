package limits

import (
	"math/rand/v2"
	"sort"
	"testing"
	"time"
)

func TestRateIsKeptInEveryWindowAndNearlyAllUsed(t *testing.T) {
	const periods = 20
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := Limit{Starts: 1 + random.IntN(300), Period: time.Duration(1+random.IntN(90)) * time.Second}
		period, u := stamp(0).add(limit.Period), new(usage)
		var starts []stamp
		for now := stamp(0); now < periods*period; now += 1 + stamp(random.Int64N(int64(period)/1000)) {
			if room, _ := u.room(limit, "q", now); room == 0 {
				continue
			}
			u.start(limit, "q", "worker", now, time.Second)
			starts = append(starts, now)
			inWindow := len(starts) - sort.Search(len(starts), func(i int) bool { return starts[i] > now-period })
			if inWindow > limit.Starts || len(u.Starts) > steps+2 {
				t.Fatalf("%+v: %d starts in one period, kept as %d entries", limit, inWindow, len(u.Starts))
			}
		}
		if len(starts) < limit.Starts*(periods-1) {
			t.Errorf("%+v: only %d starts in %d periods", limit, len(starts), periods)
		}
	}
}
