package adaptertest

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func rateTests() []test {
	var tests []test
	for shape, limits := range shapes() {
		for name, run := range map[string]func(*queue, func(adapters.Limit) adapters.Limits){
			"KeepsARateInEveryWindow": keepsARateInEveryWindow,
			"CountsARetryAsAStart":    countsARetryAsAStart,
			"FollowsAFasterRate":      followsAFasterRate,
			"FollowsAHigherCount":     followsAHigherCount,
			"FollowsARemovedLimit":    followsARemovedLimit,
		} {
			tests = append(tests, test{name + "/" + shape, func(q *queue) { run(q, limits) }})
		}
	}
	return tests
}

func hourly(n int) adapters.Limit { return adapters.Limit{Starts: n, Period: time.Hour} }

// The first start is half a period ahead, so a window with fixed bounds would let too many through.
func keepsARateInEveryWindow(q *queue, shape func(adapters.Limit) adapters.Limits) {
	const starts, period, tasks = 3, 300 * time.Millisecond, 10
	q = q.under(shape(adapters.Limit{Starts: starts, Period: period}))
	q.push()
	earliest := []time.Time{time.Now()} // no task has started before its entry
	q.finish(q.exactly(1)...)
	time.Sleep(period / 2)
	q.fill(tasks - 1)
	q.eventually("all starts", func() bool {
		asked := time.Now()
		for range q.claim(adapters.Claim{Max: tasks}) {
			if n := len(earliest); n >= starts {
				q.notBefore("a start", earliest[n-starts].Add(period))
			}
			earliest = append(earliest, asked)
		}
		return len(earliest) == tasks
	})
}

func countsARetryAsAStart(q *queue, shape func(adapters.Limit) adapters.Limits) {
	q = q.under(shape(hourly(2)))
	q.push()
	for range 2 {
		q.settle(attempt(q.exactly(1)[0], adapters.Release, "once more"))
	}
	q.rival().nothingToClaim()
	q.hasCounts(adapters.Counts{adapters.Waiting: 1})
}

// holdForAnHour lets two of six tasks start, and returns a function that restarts the worker with another limit.
func (q *queue) holdForAnHour(shape func(adapters.Limit) adapters.Limits) (restart func(adapters.Limit) *queue) {
	q.Helper()
	old := shape(hourly(2))
	worker := q.under(old)
	worker.fill(6)
	worker.finish(worker.exactly(2)...)
	return func(limit adapters.Limit) *queue {
		changed := shape(limit)
		if old.Queue != nil {
			changed.Queue.Name = old.Queue.Name
		} else {
			changed.Jobs["job"].Name = old.Jobs["job"].Name
		}
		return q.under(changed)
	}
}

// The earlier starts alone would fill the new rate, if they counted for their hour.
func followsAFasterRate(q *queue, shape func(adapters.Limit) adapters.Limits) {
	q.holdForAnHour(shape)(adapters.Limit{Starts: 2, Period: 100 * time.Millisecond}).exactly(4)
}

func followsAHigherCount(q *queue, shape func(adapters.Limit) adapters.Limits) {
	q.holdForAnHour(shape)(hourly(3)).exactly(1)
}

func followsARemovedLimit(q *queue, shape func(adapters.Limit) adapters.Limits) {
	q.holdForAnHour(shape)
	q.finish(q.exactly(4)...)
	q.hasCounts(adapters.Counts{adapters.Finished: 6})
}
