package inspect

import (
	"context"
	"iter"

	"github.com/slmq/go-slmq/adapters"
)

// Backlog counts the tasks that are yet to start, by what each one waits for. Each is in exactly one
// field. Tasks that are running are in none, unless their leases have run out.
type Backlog struct {
	// Ready is how many tasks free workers could start now, all at once. Under a limit of
	// five running, of which two run, it is at most three.
	Ready int64 `json:"ready"`

	Limited int64 `json:"limited"`  // due, but a limit has no room
	Paused  int64 `json:"paused"`   // due, but their queue or their key is paused
	InGroup int64 `json:"in_group"` // behind an earlier task of their group, or with their debounce key
	Blocked int64 `json:"blocked"`  // waiting for their parent, or for their dependencies in a graph
	Delayed int64 `json:"delayed"`  // not due yet, or backing off

	// Unknown is the tasks that are due and may or may not be ready. While it is above zero, the
	// other counts are lower bounds. It has the tasks whose keys or groups matter and could not be
	// read: those in a broker that does not show them, and those far back in a very long line.
	Unknown int64 `json:"unknown"`
}

// Parts yields every count under its name in JSON, starting with "ready".
func (b Backlog) Parts() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		_ = yield("ready", b.Ready) && yield("limited", b.Limited) && yield("paused", b.Paused) &&
			yield("in_group", b.InGroup) && yield("blocked", b.Blocked) && yield("delayed", b.Delayed) &&
			yield("unknown", b.Unknown)
	}
}

// Total returns how many tasks are yet to start.
func (b Backlog) Total() (total int64) {
	for _, n := range b.Parts() {
		total += n
	}
	return total
}

// Backlog tells how many tasks free workers could start now, and what holds the others back. It needs no
// worker to be running, changes nothing, and is quick however long the queue is.
func (q *Queue) Backlog(ctx context.Context) (Backlog, error) {
	stats, err := q.counts(ctx)
	if err != nil {
		return Backlog{}, err
	}
	return q.BacklogOf(ctx, stats)
}

// BacklogOf is [Queue.Backlog] for a caller that has just read the queue's stats. It does not count again.
func (q *Queue) BacklogOf(ctx context.Context, stats adapters.Stats) (Backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	_, countsWaiting := stats.Counts[adapters.Waiting]
	_, countsPending := stats.Counts[adapters.Pending]
	if !countsWaiting || !countsPending {
		return Backlog{}, q.named(adapters.Unsupported("this broker cannot count the tasks that wait"))
	}
	backlog := notDueIn(stats)
	switch due := dueIn(stats); {
	case stats.Paused || due == 0:
		backlog.Paused = due
	case q.backend.Driver.Capabilities().Ordered:
		// The broker does not tell which tasks are behind others of their groups. While none runs, some group is free.
		if stats.Counts[adapters.Running] == 0 {
			backlog.Ready = 1
		}
		backlog.Unknown = due - backlog.Ready
	case q.table == nil:
		backlog.Ready = due
	default:
		if err := q.sortDue(ctx, &backlog, stats); err != nil {
			return Backlog{}, q.named(err)
		}
	}
	return backlog, nil
}

func dueIn(stats adapters.Stats) int64 { return stats.Counts[adapters.Waiting] + stats.Lapsed }

func notDueIn(stats adapters.Stats) Backlog {
	delayed := stats.Counts[adapters.Pending] - stats.InGroup - stats.Blocked
	return Backlog{InGroup: stats.InGroup, Blocked: stats.Blocked, Delayed: delayed}
}
