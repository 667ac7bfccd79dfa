package inspect

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
)

// describeKey takes how many tasks each one that was read stands for.
func (r *restraints) describeKey(t tally, scale float64) KeyBacklog {
	key, limitedJob := r.describe(t, scale, func(adapters.State) bool { return true })
	key.PausedFor = r.pausedKeys[t.name]
	key.WaitsFor = r.mainObstacle(key.Backlog, limitedJob)
	return key
}

// describeGroup is describeKey for a group, of which only one task is ever ready or delayed.
func (r *restraints) describeGroup(t tally, scale float64) KeyBacklog {
	group, limitedJob := r.describe(t, scale, func(s adapters.State) bool { return s == adapters.StateInGroup || s == adapters.StateBlocked })
	first := Backlog{Ready: group.Ready, Limited: group.Limited, Paused: group.Paused, Delayed: group.Delayed}
	switch {
	case first.Total() > 0:
		group.WaitsFor = r.mainObstacle(first, limitedJob)
	case group.InGroup == 0:
		group.WaitsFor = r.mainObstacle(group.Backlog, "")
	case group.Running > 0:
		group.WaitsFor = "its running task"
	default:
		group.WaitsFor = "its first task, which was not read"
	}
	return group
}

// describe also returns the job whose limit holds back the most tasks, or "" if that is the queue's.
func (r *restraints) describe(t tally, scale float64, scales func(adapters.State) bool) (k KeyBacklog, limitedJob string) {
	k = KeyBacklog{Name: t.name, Estimated: scale > 1 && t.waiting >= leastHits}
	forecast, mostLimited := r.forecast(), int64(0)
	slices.SortFunc(t.buckets, longestWaitFirst)
	for _, b := range t.buckets {
		n := b.Count
		if k.Estimated && scales(b.State) {
			n = int64(math.Round(float64(n) * scale))
		}
		switch b.State {
		case adapters.StateLeased:
			k.Running += b.Count
		case adapters.StateBlocked:
			k.Blocked += n
		case adapters.StateInGroup:
			k.InGroup += n
		case adapters.StateDelayed:
			k.Delayed += n
		default:
			before := k.Limited
			job := k.addDue(r, forecast, b.Lane, n)
			if k.Limited-before > mostLimited {
				limitedJob, mostLimited = job, k.Limited-before
			}
			k.Oldest = max(k.Oldest, b.Waited)
		}
	}
	return k, limitedJob
}

// mainObstacle names what the largest part of a backlog waits for.
func (r *restraints) mainObstacle(b Backlog, limitedJob string) string {
	limit, pause := "room under the queue's limit", "the end of the key's pause"
	if limitedJob != "" {
		limit = fmt.Sprintf("room under the limit of job %q", limitedJob)
	}
	if r.queuePaused {
		pause = "the queue to be resumed"
	}
	obstacle, most := "", int64(0)
	for _, part := range []struct {
		tasks    int64
		obstacle string
	}{
		{b.Paused, pause}, {b.Limited, limit}, {b.Ready, "a free worker"}, {b.InGroup, "earlier tasks of their groups"},
		{b.Blocked, "a parent or a dependency"}, {b.Delayed, "the end of a delay or a backoff"},
	} {
		if part.tasks > most {
			obstacle, most = part.obstacle, part.tasks
		}
	}
	return obstacle
}

// FormatCount writes a count of a key's or a group's backlog for people: "1,200" if it is exact,
// "~1,200" if it is estimated, "12+" for a lower bound, and "?" if nothing is known.
func (r KeyReport) FormatCount(of KeyBacklog, n int64) string {
	switch {
	case !r.Partial:
		return humanize.Comma(n)
	case n == 0:
		return "?"
	case of.Estimated:
		return "~" + humanize.Comma(n)
	}
	return humanize.Comma(n) + "+"
}

// FormatRunning is [KeyReport.FormatCount] for the tasks that run, all of which are read unless a broker has them.
func (r KeyReport) FormatRunning(of KeyBacklog) string {
	r.Partial, of.Estimated = r.InBroker > 0, false
	return r.FormatCount(of, of.Running)
}

// Caveat says what a partial report lacks. It is empty for one that is whole.
func (r KeyReport) Caveat() string {
	if !r.Partial {
		return ""
	}
	caveat := fmt.Sprintf("Read %s of %s tasks", humanize.Comma(r.Read), humanize.Comma(r.Tasks))
	if r.Sampled {
		caveat += ", picked at random"
	}
	if r.InBroker > 0 {
		caveat += fmt.Sprintf("; %s are in the broker, which does not show their keys", humanize.Comma(r.InBroker))
	}
	return caveat + `. Keys and groups may be missing: "~" marks an estimate, "+" a lower bound, and "?" a count of which no task was read.`
}
