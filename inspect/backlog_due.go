package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// mostDue is how many of the due tasks a backlog reads. Metrics and the dashboard ask for it every few seconds.
const mostDue = 5000

// restraints is what may hold back a task that is due.
type restraints struct {
	policy      limits.Policy
	queuePaused bool
	pausedKeys  map[string]time.Duration
	room        map[string]int // see [Queue.loadRoom]
}

// policy returns that of a queue with a store. The configuration wins over what workers have recorded.
func (q *Queue) policy(ctx context.Context) (limits.Policy, error) {
	configured, err := q.backend.Limits(q.name)
	if err != nil {
		return limits.Policy{}, err
	}
	recorded, err := limits.RecordedPolicy(ctx, q.store, q.name)
	return limits.NewPolicy(configured, q.backend.Fair).Over(recorded), orEmpty(err)
}

func (q *Queue) restraints(ctx context.Context) (r restraints, err error) {
	if r.policy, err = q.policy(ctx); err != nil || !r.policy.Fair { // only fair claims obey a key's pause
		return r, err
	}
	r.pausedKeys, err = q.table.PausedKeys(ctx)
	return r, orEmpty(err)
}

// orEmpty drops the error of a store that nobody has used yet, beside a broker that is in use.
func orEmpty(err error) error {
	if errors.Is(err, adapters.ErrNotFound) {
		return nil
	}
	return err
}

// loadRoom reads what room the limits have for some buckets, and for the queue as a whole.
func (q *Queue) loadRoom(ctx context.Context, r *restraints, buckets []adapters.Bucket) (err error) {
	if !r.hasLimits() {
		return nil
	}
	lanes := []string{""}
	for _, b := range buckets {
		if b.State == adapters.StateReady {
			lanes = append(lanes, b.Lane)
		}
	}
	r.room, err = q.table.Room(ctx, r.policy.Limits(), lanes)
	if errors.Is(err, adapters.ErrNotFound) {
		r.room, err = limits.AllRoom(r.policy.Limits(), lanes), nil
	}
	return err
}

func (r *restraints) hasLimits() bool { return r.policy.Queue != nil || len(r.policy.Jobs) > 0 }

func (r *restraints) forecast() limits.Forecast { return limits.NewForecast(r.policy.Limits(), r.room) }

func (r *restraints) isPaused(lane string) bool {
	return r.queuePaused || r.pausedKeys[keyOf(lane)] > 0
}

func keyOf(lane string) string {
	_, key, _ := strings.Cut(lane, "\n")
	return key
}

// addDue counts n due tasks of a lane. If a limit holds some back, it returns the job that has it, or "".
func (b *Backlog) addDue(r *restraints, f limits.Forecast, lane string, n int64) (limitedJob string) {
	if r.isPaused(lane) {
		b.Paused += n
		return ""
	}
	started, job := f.Start(lane, n)
	b.Ready += started
	b.Limited += n - started
	return job
}

// sortDue adds the tasks that are due to the backlog of a queue that has a store and is not paused.
func (q *Queue) sortDue(ctx context.Context, backlog *Backlog, stats adapters.Stats) error {
	due := dueIn(stats)
	r, err := q.restraints(ctx)
	if err != nil {
		return err
	}
	census, inTable := adapters.Census{Buckets: []adapters.Bucket{{State: adapters.StateReady, Count: due}}}, due
	if len(r.pausedKeys) > 0 || !limits.IsUniform(r.policy.Limits()) {
		if census, inTable, err = q.countDue(ctx, stats); err != nil {
			return err
		}
	}
	if err := q.loadRoom(ctx, &r, census.Buckets); err != nil {
		return err
	}

	forecast, uncounted := r.forecast(), inTable
	var capped []string
	slices.SortFunc(census.Buckets, longestWaitFirst)
	for _, b := range census.Buckets {
		backlog.addDue(&r, forecast, b.Lane, b.Count)
		uncounted -= b.Count
		if b.Capped {
			capped = append(capped, b.Lane)
		}
	}

	// Only a census that left tasks out has any uncounted. Otherwise workers have taken some meanwhile.
	unknown, uncounted := max(due-inTable, 0), max(uncounted, 0)
	if census.Partial || !r.fareAlike(forecast, capped) {
		unknown += uncounted
	} else {
		for i, lane := range capped {
			share := uncounted / int64(len(capped)-i)
			backlog.addDue(&r, forecast, lane, share)
			uncounted -= share
		}
	}
	backlog.Unknown = forecast.AtMost(unknown)
	backlog.Limited += unknown - backlog.Unknown
	return nil
}

// longestWaitFirst puts buckets in about the order in which a claim meets their tasks.
func longestWaitFirst(a, b adapters.Bucket) int {
	return cmp.Or(cmp.Compare(b.Waited, a.Waited), cmp.Compare(a.Lane, b.Lane))
}

// fareAlike tells whether as many further tasks can start, however they are spread over some lanes.
func (r *restraints) fareAlike(f limits.Forecast, lanes []string) bool {
	allHeld, allFree := true, true
	for _, lane := range lanes {
		allHeld = allHeld && (r.isPaused(lane) || f.IsFull(lane))
		allFree = allFree && !r.isPaused(lane) && f.IsFree(lane)
	}
	return len(lanes) == 1 || allHeld || allFree
}

// countDue takes a census of the due tasks in the queue's table. It also returns how many those are,
// which is fewer than all that are due if another broker has the rest.
func (q *Queue) countDue(ctx context.Context, stats adapters.Stats) (census adapters.Census, due int64, err error) {
	stats, err = q.tableStats(ctx, stats)
	if due = dueIn(stats); err != nil || due == 0 {
		return census, 0, err
	}
	query := adapters.CensusQuery{Kind: adapters.CensusDue, Most: mostDue}
	if due >= mostDue {
		query.Kind = adapters.CensusLanes
	}
	census, err = q.table.Census(ctx, query)
	return census, due, err
}

// tableStats takes the stats of the queue, and returns those of its table.
func (q *Queue) tableStats(ctx context.Context, stats adapters.Stats) (adapters.Stats, error) {
	if q.tableHasAll {
		return stats, nil
	}
	stats, err := q.table.Stats(ctx)
	return stats, orEmpty(err)
}
