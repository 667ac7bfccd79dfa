package presence

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func (t *tally) run(job string, took, waited time.Duration, status events.JobStatus) {
	task := events.Task{ID: "id", Job: job, Attempt: 1}
	t.end(&events.JobProcessed{Task: task, Status: status, Duration: took, Waited: waited})
}

func (s *store) report(t *testing.T, own *tally) {
	reporter{s, []*tally{own}, zap.NewNop()}.report(t.Context(), time.Minute, true)
}

func (s *store) jobs(t *testing.T, length time.Duration) Period {
	t.Helper()
	period, err := ReadJobs(t.Context(), s, "q", length)
	expect.NoError(t, err)
	return period
}

func (s *store) put(t *testing.T, name, value string) {
	write := adapters.Write{Name: name, Expect: adapters.AnyVersion, Value: []byte(value)}
	expect.NoError(t, s.Commit(t.Context(), []adapters.Txn{{Part: "presence:q", Writes: []adapters.Write{write}}})...)
}

func (s *store) records(t *testing.T, names []string) []adapters.Record {
	var keys []adapters.Key
	for _, name := range names {
		keys = append(keys, adapters.Key{Part: part("q"), Name: name})
	}
	records, _, err := s.Get(t.Context(), keys)
	expect.NoError(t, err)
	return records
}

func TestAPeriodHasItsRunsAfterTheWorkerHasGoneAndThenTheyExpire(t *testing.T) {
	t.Parallel()
	s := newStore(t) // at 9:58:30
	s.worker(t, "a")(3, false)
	names := jobsNames(s.jobs(t, time.Hour).To)
	s.elapsed.Add(int64(20 * time.Minute))
	s.worker(t, "b")(4, false)

	expectPeriod := func(length time.Duration, from string, runs int64) {
		t.Helper()
		period := s.jobs(t, length)
		expect.Equal(t, "the start", period.From.UTC().Format("15:04"), from)
		expect.Equal(t, "the runs since "+from, period.Jobs.runs(), Runs{Succeeded: runs})
		expect.Equal(t, "the unmeasured runs", period.Unmeasured, Runs{})
	}
	expectPeriod(15*time.Minute, "10:00", 4)
	expectPeriod(time.Hour, "09:15", 7)
	s.elapsed.Store(int64(time.Hour + time.Minute))
	expectPeriod(time.Hour, "09:55", 7)
	s.elapsed.Store(int64(History + time.Minute))
	expectPeriod(History, "09:00", 7)
	s.elapsed.Add(int64(time.Hour))
	expectPeriod(History, "10:00", 4)
	for _, record := range s.records(t, names) {
		expect.Equal(t, "the version of "+record.Name, record.Version, 0)
	}
}

func TestOnlyRunsThatHaveEndedCountAndOnlyKnownTimes(t *testing.T) {
	t.Parallel()
	s, own := newStore(t), newTally("q", Worker{ID: "a"})
	own.run("job", time.Second, time.Minute, events.JobStatusSuccess)
	own.run("job", time.Second, 0, events.JobStatusFailureRecoverable)
	handedBack, unfit := events.Task{ID: "1", Job: "job"}, events.Task{ID: "2", Job: "job"}
	own.end(&events.JobProcessed{Task: handedBack, Status: events.JobStatusFailureRecoverable, Released: true, Waited: time.Hour})
	own.end(&events.JobProcessed{Task: unfit, Status: events.JobStatusFailure, Unrun: true, Waited: time.Hour})
	s.report(t, own)

	job := s.jobs(t, time.Hour).Jobs["job"]
	expect.Equal(t, "the runs", job.Runs, Runs{Succeeded: 1, Failed: 2})
	expect.Equal(t, "the times", []int64{job.RunTime.Count(), job.WaitTime.Count()}, []int64{2, 1})
	expectWithin5Percent(t, "the shortest run", job.RunTime.Percentile(1), time.Second)
}

func TestAnyNamesFitInABoundedRecordThatKeepsTheBusiest(t *testing.T) {
	t.Parallel()
	s, own := newStore(t), newTally("q", Worker{ID: "a"})
	const names = 20_000
	for i := range names {
		own.run(fmt.Sprintf("%0200d", i), time.Duration(i)*time.Second, 0, events.JobStatusFailure)
	}
	expect.Equal(t, "the names in memory", len(own.ended), maxUnreportedJobs+1)
	s.report(t, own)
	for _, name := range []string{"late", "late", "a\xff", "a\xff", strings.Repeat("x", 1<<20), strings.Repeat("x", 1<<20)} {
		own.run(name, time.Second, 0, events.JobStatusFailure)
	}
	s.report(t, own)

	period := s.jobs(t, time.Hour)
	expect.Equal(t, "the busiest", period.Jobs.BusiestFirst()[:2], []string{"a\xff", "late"})
	expect.Equal(t, "the jobs", len(period.Jobs), maxJobs+1)
	expect.Equal(t, "the runs", period.Jobs.runs(), Runs{Failed: names + 6})
	for _, record := range s.records(t, jobsNames(period.To)) {
		if size := len(record.Value); size == 0 || size > 32<<10 {
			t.Errorf("%s has %d bytes", record.Name, size)
		}
	}
}

func TestTheRunsOfTheFirstReleaseAreUnmeasured(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.put(t, "hour:525969", "\x01["+strings.Repeat("{},", 57)+`{"succeeded":5,"failed":1},{},{}]`)
	s.worker(t, "a")(2, true)
	for _, length := range []time.Duration{time.Minute, History} {
		period := s.jobs(t, length)
		expect.Equal(t, "the unmeasured runs", period.Unmeasured, Runs{Succeeded: 5, Failed: 1})
		expect.Equal(t, "the measured runs", period.Jobs.runs(), Runs{Succeeded: 2})
	}
}

func TestANewerRecordOfJobsIsLeftAndStopsNoReport(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	names := jobsNames(s.jobs(t, time.Hour).To)
	s.put(t, names[0], "\x02newer")
	s.worker(t, "a")(2, true)
	s.expect(t, 1, 2)
	expect.Equal(t, "the record", string(s.records(t, names)[0].Value), "\x02newer")
	_, err := ReadJobs(t.Context(), s, "q", time.Hour)
	expect.ErrorContains(t, err, "upgrade")
}

// BenchmarkCountingARun measures what a worker adds to each task.
func BenchmarkCountingARun(b *testing.B) {
	own := newTally("q", Worker{})
	b.ReportAllocs()
	for i := time.Duration(0); b.Loop(); i++ {
		own.run("job", time.Millisecond+i%time.Millisecond, time.Second, events.JobStatusSuccess)
	}
}

// BenchmarkMergingAFullRecord measures what a report does twice, and a reading of a day 25 times.
// The record has the most jobs, each with times from a millisecond to an hour.
func BenchmarkMergingAFullRecord(b *testing.B) {
	own := newTally("q", Worker{})
	for job := range maxJobs {
		for d := time.Millisecond; d < time.Hour; d += d / 500 {
			own.run(fmt.Sprint("job-", job), d, d, events.JobStatusSuccess)
		}
	}
	record := encodeJobs(own.ended)
	for b.Loop() {
		jobs, err := decodeJobs(record)
		expect.NoError(b, err)
		jobs.merge(own.ended)
		jobs.trim()
		encodeJobs(jobs)
	}
	b.ReportMetric(float64(len(record)), "record-bytes")
}
