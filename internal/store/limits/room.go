package limits

import (
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Room does [adapters.Table.Room]. It counts room that is saved for a party's turn too.
func (l *Limiter) Room(lanes []string) map[string]int {
	tasks := make([]Task, len(lanes))
	for i, lane := range lanes {
		tasks[i].Lane = lane
	}
	room := map[string]int{}
	for _, g := range l.gates(tasks) {
		for _, s := range []scope{g.queue, g.job} {
			if s.name != "" {
				room[s.name], _ = l.room(s, l.usage[s.name].Turn)
			}
		}
	}
	return room
}

// AllRoom is [Limiter.Room] where no task has ever started.
func AllRoom(l *adapters.Limits, lanes []string) map[string]int {
	noTasks := func(func(Task) bool) {}
	noUsage := func([]string) map[string]Usage { return nil }
	return NewLimiter(l, "", time.Now(), noTasks, noUsage).Room(lanes)
}

// IsUniform tells whether limits treat all of a queue's tasks alike, whatever their jobs and keys.
func IsUniform(l *adapters.Limits) bool {
	return len(l.Jobs) == 0 && (l.Queue == nil || isWhole(l.Queue))
}

// Forecast works out which tasks a claim would start, and changes nothing in the store.
type Forecast struct {
	limits *adapters.Limits
	room   map[string]int
	taken  map[string]int64
}

// NewForecast takes what [adapters.Table.Room] has returned.
func NewForecast(l *adapters.Limits, room map[string]int) Forecast {
	return Forecast{l, room, map[string]int64{}}
}

func (f Forecast) scopes(lane string) (queue, job scope) {
	name, key, _ := strings.Cut(lane, "\n")
	return scopeOf(f.limits.Queue, key), scopeOf(f.limits.Jobs[name], key)
}

func (f Forecast) left(s scope, wanted int64) int64 {
	if s.name == "" {
		return wanted
	}
	return min(int64(f.room[s.name])-f.taken[s.name], wanted)
}

// Start counts as many of n tasks of a lane as there is room for. If that is not all of them, it also
// returns what holds the others back: the name of their job, or "" for the queue.
func (f Forecast) Start(lane string, n int64) (started int64, job string) {
	queueScope, jobScope := f.scopes(lane)
	started = f.left(queueScope, n)
	if byJob := f.left(jobScope, n); byJob < started {
		started = byJob
		job, _, _ = strings.Cut(lane, "\n")
	}
	f.taken[queueScope.name] += started
	f.taken[jobScope.name] += started
	return started, job
}

// IsFull tells whether no more tasks of a lane can start.
func (f Forecast) IsFull(lane string) bool {
	queue, job := f.scopes(lane)
	return f.left(queue, 1) == 0 || f.left(job, 1) == 0
}

// IsFree tells whether nothing but a limit on the whole queue bounds the tasks of a lane.
func (f Forecast) IsFree(lane string) bool {
	queue, job := f.scopes(lane)
	return job.name == "" && (queue.name == "" || isWhole(f.limits.Queue))
}

// AtMost bounds how many of n more tasks can start, whatever their jobs and keys.
func (f Forecast) AtMost(n int64) int64 {
	if !isWhole(f.limits.Queue) {
		return n
	}
	return f.left(scopeOf(f.limits.Queue, ""), n)
}
