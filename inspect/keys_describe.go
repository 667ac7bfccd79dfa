package inspect

import (
	"fmt"
	"math"
	"slices"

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

// KeyCounts is the counts of a [KeyBacklog] as people read them: "1,200" if one is exact, "~1,200" if it
// is estimated, "12+" for a lower bound, and "?" if nothing is known.
type KeyCounts struct{ Total, Ready, Limited, Paused, InGroup, Blocked, Delayed, Running string }

// Format returns the counts of one of the report's keys or groups.
func (r KeyReport) Format(k KeyBacklog) KeyCounts {
	format := func(n int64, known, estimated bool) string {
		switch {
		case known:
			return comma(int(n))
		case n == 0:
			return "?"
		case estimated:
			return "~" + comma(int(n))
		}
		return comma(int(n)) + "+"
	}
	// A count is known to be zero if the whole queue has no such task.
	part := func(n, inQueue int64) string { return format(n, !r.Partial || n == 0 && inQueue == 0, k.Estimated) }
	return KeyCounts{
		Total: part(k.Total(), r.atMost.Total()), Ready: part(k.Ready, r.atMost.Ready), Limited: part(k.Limited, r.atMost.Limited),
		Paused: part(k.Paused, r.atMost.Paused), InGroup: part(k.InGroup, r.atMost.InGroup),
		Blocked: part(k.Blocked, r.atMost.Blocked), Delayed: part(k.Delayed, r.atMost.Delayed),
		Running: format(k.Running, r.InBroker == 0, false), // a census reads all that run
	}
}

// upperBounds returns how many of a queue's tasks each part of a backlog has at most.
func (r *restraints) upperBounds(stats adapters.Stats) Backlog {
	bounds, due := notDueIn(stats), dueIn(stats)
	if r.queuePaused || len(r.pausedKeys) > 0 {
		bounds.Paused = due
	}
	if !r.queuePaused {
		bounds.Ready = due
	}
	if !r.queuePaused && r.hasLimits() {
		bounds.Limited = due
	}
	return bounds
}

// Caveat says what a partial report lacks. It is empty for one that is whole.
func (r KeyReport) Caveat() string {
	if !r.Partial {
		return ""
	}
	caveat := fmt.Sprintf("Read %s of %s tasks", comma(int(r.Read)), comma(int(r.Tasks)))
	if r.Sampled {
		caveat += ", picked at random"
	}
	if r.InBroker > 0 {
		caveat += fmt.Sprintf("; %s are in the broker, which does not show their keys", comma(int(r.InBroker)))
	}
	return caveat + `. Keys and groups may be missing: "~" marks an estimate, "+" a lower bound, and "?" a count of which no task was read.`
}
