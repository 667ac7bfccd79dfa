package presence

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
)

func expectWithin5Percent(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if math.Abs(float64(got)-float64(want)) > 0.05*float64(want)+1 { // and a nanosecond, for rounding
		t.Fatalf("%s: got %v, want %v to within 5%%", what, got, want)
	}
}

// randomDurations spreads them over a random range of magnitudes. Some are at the bounds of buckets, or at the extremes.
func randomDurations(random *rand.Rand) []time.Duration {
	low := random.Float64() * 62
	width := random.Float64() * (62 - low)
	durations := make([]time.Duration, 1+random.IntN(300))
	for i := range durations {
		switch random.IntN(20) {
		case 0:
			durations[i] = []time.Duration{0, 1, math.MaxInt64}[random.IntN(3)]
		case 1, 2, 3:
			durations[i] = time.Duration(math.Pow(growth, float64(random.IntN(buckets-2)))) + time.Duration(random.IntN(2))
		default:
			durations[i] = time.Duration(math.Exp2(low + random.Float64()*width))
		}
	}
	return durations
}

func TestEveryPercentileIsWithin5PercentHoweverWorkersShareTheRuns(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		durations := randomDurations(random)
		var whole Histogram
		workers := make([]Job, 1+random.IntN(5))
		for _, d := range durations {
			whole.add(d)
			workers[random.IntN(len(workers))].RunTime.add(d)
		}
		merged := Jobs{}
		for _, job := range workers {
			stored, err := decodeJobs(encodeJobs(Jobs{"job": &job}))
			expect.NoError(t, err)
			merged.merge(stored)
		}
		got := merged["job"].RunTime
		expect.Equal(t, "the merged histogram", got, whole)
		expect.Equal(t, "the count", got.Count(), int64(len(durations)))

		slices.Sort(durations)
		for p := 1; p <= 100; p++ {
			rank := int(math.Ceil(float64(p*len(durations)) / 100))
			expectWithin5Percent(t, "a percentile", got.Percentile(int64(p)), durations[rank-1])
		}
	}
}

func sampleRecord() []byte {
	job := &Job{Runs: Runs{Succeeded: 300, Failed: 1}}
	job.RunTime.add(time.Second)
	job.WaitTime.add(math.MaxInt64)
	return encodeJobs(Jobs{"job": job})
}

func TestARecordThatIsCutShortIsDamaged(t *testing.T) {
	record := sampleRecord()
	for length := 2; length < len(record); length++ {
		_, err := decodeJobs(record[:length])
		expect.ErrorContains(t, err, "damaged")
	}
}

func FuzzARecordOfJobs(f *testing.F) {
	f.Add(sampleRecord())
	f.Fuzz(func(t *testing.T, data []byte) {
		jobs, err := decodeJobs(data)
		if err != nil {
			return
		}
		again, err := decodeJobs(encodeJobs(jobs))
		expect.NoError(t, err)
		expect.Equal(t, "the jobs, written and read again", again, jobs)
		for _, job := range jobs {
			job.WaitTime.merge(job.RunTime)
			if job.WaitTime.end() > buckets || job.WaitTime.Percentile(95) < 0 {
				t.Errorf("a merge gave %+v", job.WaitTime)
			}
		}
	})
}
