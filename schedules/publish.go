package schedules

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// Workers publish their configured schedules in the store, so that a process with another configuration can
// list, pause and run them. No worker ticks a schedule from its publication.
const (
	publicationPrefix = "publication:" // the queue follows; the record is in the schedule's partition
	publicationIndex  = "schedule-publications"

	// A publication is renewed by whichever worker finds it older than publishInterval. After abandonedAfter,
	// no worker has the schedule. It stays much longer, since that may be an outage which someone has to notice.
	publishInterval = time.Minute
	abandonedAfter  = 3 * publishInterval
	publicationTTL  = 7 * 24 * time.Hour

	// maxPublications is the most that are read from one store.
	maxPublications = 10_000
)

// publication is the record of a configured schedule's definition.
type publication struct {
	Format     int        `json:"v"`
	Definition definition `json:"definition"` // without the task, if that could not be stored
	Job        string     `json:"job"`
	Renewed    time.Time  `json:"renewed"`
}

func publicationKey(s Schedule) adapters.Key {
	return adapters.Key{Part: schedulePrefix + s.Name, Name: publicationPrefix + s.Queue}
}

// runPublisher publishes the configured schedules of one store for as long as a worker runs.
func (s *Scheduler) runPublisher(ctx context.Context, plans []*plan) {
	var maxAge time.Duration // a worker that starts may have a newer definition
	for failures, running := 0, true; running; {
		wait := publishInterval
		if err := s.publish(ctx, plans, maxAge); err != nil {
			failures++
			wait = backoff.Reconnect(failures)
			s.config.Logger.Debug("cannot publish the configured schedules", zap.Error(err)) // the tickers warn of an outage
		} else {
			failures, maxAge = 0, publishInterval
		}
		running = backoff.Sleep(ctx, wait)
	}
}

// publish writes the publications that are missing, or at least so old.
func (s *Scheduler) publish(ctx context.Context, plans []*plan, maxAge time.Duration) error {
	// Even a worker that finds its queue empty, and stops at once, leaves its schedules to be seen.
	ctx, cancel := withStopGrace(ctx, callTimeout)
	defer cancel()
	store, keys := plans[0].store, make([]adapters.Key, len(plans))
	for i, p := range plans {
		keys[i] = publicationKey(p.Schedule)
	}
	records, now, err := store.Get(ctx, keys)
	if err != nil {
		return err
	}

	var txns []adapters.Txn
	for i, p := range plans {
		var old publication
		_ = json.Unmarshal(records[i].Value, &old) // one that is absent or damaged is old
		if old.Format > recordVersion || maxAge > 0 && now.Sub(old.Renewed) < maxAge {
			continue
		}
		d, err := s.define(ctx, p.Schedule)
		if err != nil {
			d = p.definitionWithoutTask()
		}
		value, _ := json.Marshal(publication{recordVersion, d, p.Task.Job(), now}) // it encodes, as a record does
		write := adapters.Write{
			Name: keys[i].Name, Expect: adapters.AnyVersion, Value: value, TTL: publicationTTL, Index: publicationIndex,
		}
		txns = append(txns, adapters.Txn{Part: keys[i].Part, Writes: []adapters.Write{write}})
	}
	if len(txns) == 0 {
		return nil
	}
	return batch.First(store.Commit(ctx, txns))
}

// readPublished returns the schedules that a store's workers have published, but for those that this process has itself.
func (s *Scheduler) readPublished(ctx context.Context, store adapters.Store, selects func(name string) bool) ([]*plan, error) {
	records, err := store.Due(ctx, publicationIndex, forever, maxPublications)
	if errors.Is(err, adapters.ErrNotFound) { // a database that nobody has made has no schedules
		return nil, nil
	}
	var plans []*plan
	for _, r := range records {
		name, queue := strings.TrimPrefix(r.Part, schedulePrefix), strings.TrimPrefix(r.Name, publicationPrefix)
		own := s.configured[name]
		if !selects(name) || own != nil && own.Queue == queue && own.store == store {
			continue
		}
		p := &plan{Schedule: Schedule{Name: name, Queue: queue}, store: store, published: &publication{}}
		err := json.Unmarshal(r.Value, p.published)
		p.unusable = checkFormat(p.published.Format, err)
		if p.unusable == nil {
			p.load(&p.published.Definition, p.published.Job)
		}
		plans = append(plans, p)
	}
	return plans, err
}

// isAbandoned tells whether the schedule is published, and no worker has had it of late.
func (p *plan) isAbandoned(now time.Time) bool {
	return p.published != nil && now.Sub(p.published.Renewed) > abandonedAfter
}
