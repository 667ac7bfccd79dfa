package spool

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// forwardBatch is how many tasks are on their way at once.
	forwardBatch = 100

	// forwardTimeout is longer than a push's, since nobody waits for it and a send
	// that is given up on may arrive twice.
	forwardTimeout = 10 * time.Second

	lease      = 5 * time.Second
	renewEvery = time.Second

	idleWait = 5 * time.Second

	// closeGrace is how long Close lets a batch that is on its way go on.
	closeGrace = time.Second
)

// forwarder empties a spool into its broker, in order. Any number of processes may have one, and they
// take turns: the first task of a batch is claimed under a limit of one running, and serves as a lock.
// That task stays at the front for as long as an earlier batch has left any others leased.
type forwarder struct {
	*Driver
	oneAtATime *adapters.Limits
	warnings   rate.Sometimes

	stopping, calls context.Context
	stop, endCalls  context.CancelFunc
	done            chan struct{}
}

// Forward empties the spool into the broker until it is closed.
func (d *Driver) Forward(queue string) io.Closer {
	f := &forwarder{Driver: d, warnings: rate.Sometimes{Interval: time.Minute}, done: make(chan struct{})}
	f.oneAtATime, _ = limits.New(d.name+"/"+queue, &adapters.Rule{Limit: adapters.Limit{Running: 1}}, nil, nil) // the rule is valid
	f.calls, f.endCalls = context.WithCancel(context.Background())
	f.stopping, f.stop = context.WithCancel(f.calls)
	go f.run()
	return f
}

func (f *forwarder) Close() error {
	f.stop()
	defer f.endCalls()
	defer time.AfterFunc(closeGrace, f.endCalls).Stop()
	<-f.done
	return nil
}

func (f *forwarder) run() {
	defer close(f.done)
	for failures := 0; f.stopping.Err() == nil; {
		if err := f.forwardBatch(); err == nil {
			failures = 0
		} else if f.stopping.Err() == nil {
			f.warnings.Do(func() { f.log.Warn("cannot read the "+f.name+"; its tasks wait", zap.Error(err)) })
			failures++
		}
		if n := max(failures, int(f.failures.Load())); n > 0 {
			backoff.Sleep(f.stopping, backoff.Reconnect(n))
		}
	}
}

// forwardBatch waits for tasks and sends them. Its error is the spool's own.
func (f *forwarder) forwardBatch() error {
	reply, err := f.exchange(f.calls, nil, adapters.Claim{
		Max: 1, Lease: lease, Limits: f.oneAtATime, Wait: idleWait, Interrupt: f.stopping.Done(),
	})
	if len(reply.Deliveries) == 0 {
		return err
	}
	rest, err := f.claimRest(reply.Deliveries[0])
	deliveries := append(reply.Deliveries, rest...)
	if err != nil {
		return errors.Join(err, f.settle(settlesOf(deliveries, adapters.Release)))
	}

	var settles []adapters.Settle
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		settles, err = f.send(deliveries)
	}()
	for {
		select {
		case <-sent:
			return errors.Join(err, f.settle(settles))
		case <-time.After(renewEvery):
			// It needs no answer: a task whose lease is lost is only sent twice.
			_, _ = f.exchange(f.calls, settlesOf(deliveries, adapters.Renew), adapters.Claim{Lease: lease})
		}
	}
}

var errStillLeased = errors.New("a batch was interrupted, and some of its tasks are still leased")

// claimRest returns the tasks that follow the first of a batch. After an error, none of the batch may be sent:
// a claim passes over leased tasks, such as those of a claim whose reply was lost, and later ones would overtake them.
func (f *forwarder) claimRest(first *adapters.Delivery) ([]*adapters.Delivery, error) {
	ctx, cancel := context.WithTimeout(f.calls, lease)
	defer cancel()
	switch stats, err := adapters.Inspect(f.spool).Stats(ctx); {
	case err != nil:
		return nil, err
	case stats.Counts[adapters.Running] > 1:
		return nil, errStillLeased
	case f.failures.Load() > 0:
		return nil, nil // one task is enough to probe a broker that fails
	}
	// Claims with limits take turns, so this one skips no task that another forwarder is looking at.
	// The renewal shows that this one still has the lock.
	reply, err := f.exchange(ctx, settlesOf([]*adapters.Delivery{first}, adapters.Renew),
		adapters.Claim{Max: forwardBatch - 1, Lease: lease, Limits: new(adapters.Limits)})
	return reply.Deliveries, cmp.Or(err, batch.First(reply.Errors))
}

func (f *forwarder) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout+claim.Wait)
	defer cancel()
	return f.spool.Exchange(ctx, settles, claim)
}

func settlesOf(deliveries []*adapters.Delivery, verb adapters.Verb) []adapters.Settle {
	settles := make([]adapters.Settle, len(deliveries))
	for i, d := range deliveries {
		settles[i] = adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally}
	}
	return settles
}

// settle tries for as long as the leases last, and briefly even after Close has run out of patience.
func (f *forwarder) settle(settles []adapters.Settle) error {
	ctx, cancel := context.WithTimeout(context.Background(), lease)
	defer cancel()
	defer context.AfterFunc(f.calls, func() { time.AfterFunc(closeGrace, cancel) })()
	for tries := 1; ; tries++ {
		_, err := f.exchange(ctx, settles, adapters.Claim{Lease: lease, Limits: f.oneAtATime})
		if err == nil || !backoff.Sleep(ctx, backoff.Reconnect(tries)) {
			return err
		}
	}
}

// entry is a task of a batch.
type entry struct {
	delivery *adapters.Delivery
	message  adapters.Message // the real one
	err      error            // why it was not sent, or what the broker answered
}

// send returns what is to become of each task, also with an error, which is the spool's own.
func (f *forwarder) send(deliveries []*adapters.Delivery) ([]adapters.Settle, error) {
	entries := make([]entry, len(deliveries))
	for i, d := range deliveries {
		m, err := unpack(d.Message)
		entries[i] = entry{d, m, err}
	}
	if err := f.refusals.supersede(f.calls, entries); err != nil {
		return settlesOf(deliveries, adapters.Release), err
	}
	f.sendValid(entries)
	settles := make([]adapters.Settle, len(entries))
	for i, e := range entries {
		settles[i] = f.outcome(e.delivery, e.err)
	}
	return settles, f.refusals.remember(f.calls, entries, settles)
}

// sendValid sends the entries that have no error yet, and gives them the broker's answers.
func (f *forwarder) sendValid(entries []entry) {
	var messages []adapters.Message
	var sent []*entry
	for i := range entries {
		if e := &entries[i]; e.err == nil {
			messages, sent = append(messages, e.message), append(sent, e)
		}
	}
	if len(messages) == 0 {
		return
	}
	for n, err := range f.try(f.calls, messages, forwardTimeout) {
		sent[n].err = err
	}
}

func (f *forwarder) outcome(d *adapters.Delivery, err error) adapters.Settle {
	s := adapters.Settle{Delivery: d, Verb: adapters.Done, Tally: d.Tally}
	duplicate, isDuplicate := errors.AsType[*adapters.DuplicateError](err)
	_, hasReplaced := errors.AsType[*adapters.ReplacedError](err)
	switch {
	case hasReplaced:
	case isDuplicate:
		f.log.Info("a task of the "+f.name+" is a duplicate, and was dropped", zap.String("id", d.ID), zap.String("holder", duplicate.ID))
	case errors.Is(err, adapters.ErrUnreachable) || err != nil && f.calls.Err() != nil:
		s.Verb = adapters.Release
		return s
	case errors.Is(err, errSuperseded):
		s.Verb, s.Error = adapters.Bury, err.Error()
	case err != nil:
		f.log.Error("the broker refused a task; it stays buried in the "+f.name, zap.String("job", d.Job), zap.String("id", d.ID), zap.Error(err))
		s.Verb, s.Error = adapters.Bury, err.Error()
	}
	s.Tally.Attempts++
	return s
}

// Unsent counts the tasks that are yet to be forwarded.
func (d *Driver) Unsent(ctx context.Context) (int64, error) {
	stats, err := adapters.Inspect(d.spool).Stats(ctx)
	if stats.Paused {
		return 0, err
	}
	return unsent(stats), err
}

func unsent(stats adapters.Stats) int64 {
	return stats.Counts[adapters.Waiting] + stats.Counts[adapters.Running]
}
