//go:build unix

package chaos

import (
	"cmp"
	"flag"
	"os"
	"strconv"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestMain(m *testing.M) {
	testapp.Main((*app).run)
	testserver.IsolateAWS()
	// Campaigns mostly wait. The command line is read later, and wins.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

func TestCampaign(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SLMQ_CHAOS_SEED"), "1"), 10, 64)
	expect.NoError(t, err)
	native := testapp.Scale(
		plan{seed: seed, tasks: 800, faults: 10, rate: 50, producers: 2, workers: 3, slots: 10},
		plan{seed: seed, tasks: 100_000, faults: 200, rate: 500, producers: 3, workers: 4, slots: 50})
	emulated := testapp.Scale(
		plan{seed: seed, tasks: 100, faults: 8, rate: 6, producers: 2, workers: 3, slots: 10},
		plan{seed: seed, tasks: 1_000, faults: 50, rate: 6, producers: 3, workers: 4, slots: 10})

	for _, broker := range []struct {
		name string
		site func(*testing.T) *site
		plan plan
	}{
		{"SQLite", sqliteSite, native}, {"Redis", redisSite, native}, {"Postgres", postgresSite, native},
		{"Beanstalkd", beanstalkSite, native}, {"SQS", sqsSite, emulated},
	} {
		t.Run(broker.name, func(t *testing.T) {
			t.Parallel()
			h := runCampaign(t, broker.site(t), broker.plan)
			violations, figures := check(h)
			t.Logf("seed %d\n%v", seed, figures)
			report(t, h, violations)
		})
	}
}

// report fails the test with the first few violations of each rule.
func report(t *testing.T, h *history, violations []violation) {
	counts := map[rule]int{}
	for _, v := range violations {
		if counts[v.rule]++; counts[v.rule] <= 5 {
			t.Error(h.describe(v))
		}
	}
	if len(violations) > 0 {
		t.Errorf("violations: %v", counts)
	}
}
