package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/xid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/slmq"
)

// Remove deletes a stored schedule, or returns [slmq.ErrNotFound]. The tasks of its ticks stay.
// It also takes an abandoned schedule off the list, until a worker that has it starts.
func (s *Scheduler) Remove(ctx context.Context, name string) error {
	return named(name, s.withDirectory(ctx, func(ctx context.Context) error {
		e, _, err := s.findStored(ctx, name)
		switch {
		case errors.Is(err, slmq.ErrNotFound) && s.own(name) != nil:
			return invalid("it comes from the configuration; remove it there, or pause it")
		case errors.Is(err, slmq.ErrNotFound):
			return s.removePublished(ctx, name)
		case err != nil:
			return err
		case errors.Is(e.unreadable, errNewer):
			return e.unreadable
		}
		leaf, err := findLeaf(ctx, e.store, name)
		if err != nil {
			return err
		}
		// It expects no version, so that a schedule that ticks fast cannot outrun it.
		writes := append(leaf.remove(name), adapters.Write{Name: e.key.Name, Expect: adapters.AnyVersion, Delete: true})
		return commit(ctx, e.store, adapters.Txn{Part: storedPart, Writes: writes})
	}))
}

func (s *Scheduler) removePublished(ctx context.Context, name string) error {
	e, clock, err := s.findPublished(ctx, name)
	if err != nil {
		return err
	}
	if !e.isAbandoned(clock.now()) {
		return invalid("it comes from the configuration of a worker; remove it there, or pause it")
	}
	key := publicationKey(e.Schedule)
	removal := adapters.Write{Name: key.Name, Expect: adapters.AnyVersion, Delete: true}
	return commit(ctx, e.store, adapters.Txn{Part: key.Part, Writes: []adapters.Write{removal}})
}

// Pause stops the ticks of a schedule, stored or configured, on every worker.
// Only a tick that a worker is pushing just then may still arrive.
func (s *Scheduler) Pause(ctx context.Context, name string) error {
	return s.update(ctx, name, func(_ context.Context, e *entry, _ time.Time) error {
		e.Paused = true
		return nil
	})
}

// Resume undoes [Scheduler.Pause]. The ticks that were missed are not made up.
func (s *Scheduler) Resume(ctx context.Context, name string) error {
	return s.update(ctx, name, func(_ context.Context, e *entry, now time.Time) error {
		if !e.Paused {
			return nil
		}
		if !e.Claim.isLeased(now) {
			e.Claim = claim{}
		}
		e.Paused = false
		e.startFrom(now)
		e.reschedule()
		return nil
	})
}

// Run pushes a schedule's task now, even if it is paused, and returns the task's id. That counts as its last
// tick, and moves no other. If [OverlapSkip] or the task's own unique key would drop a tick, Run pushes
// nothing, and returns [slmq.ErrDuplicate] with the id of the task that is in the way.
func (s *Scheduler) Run(ctx context.Context, name string) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()

	// The task is recorded before its push, so that no tick overlaps it.
	var before entry
	var run claim
	err = s.update(ctx, name, func(ctx context.Context, e *entry, now time.Time) error {
		rows, err := s.readTasks(ctx, []*entry{e})
		if err := cmp.Or(s.checkRunnable(e), err); err != nil {
			return err
		}
		if id = e.overlapped(rows, now); id != "" {
			return fmt.Errorf("%w: it skips overlaps, and task %s has not ended", slmq.ErrDuplicate, id)
		}
		before, run = *e, claim{Tick: now, taskRef: taskRef{TaskID: xid.New().String(), TaskQueue: e.Queue}}
		e.Last, e.taskRef, e.RunUntil = now, run.taskRef, now.Add(stepTimeout)
		return nil
	})
	if err != nil {
		return id, err
	}

	task, err := s.taskOf(&before, run, fmt.Sprintf("schedule %s run %s", name, run.TaskID), keyMargin)
	if err == nil {
		id, err = s.config.Pusher.Queue(before.Queue).PushTask(ctx, task)
	}
	if errors.Is(err, slmq.ErrUnreachable) {
		return "", named(name, err) // the task may have arrived
	}
	// If this fails, RunUntil passes by itself.
	_ = s.update(ctx, name, func(_ context.Context, e *entry, _ time.Time) error {
		switch {
		case e.taskRef != run.taskRef:
		case err != nil:
			e.Last, e.taskRef, e.RunUntil = before.Last, before.taskRef, before.RunUntil
		default:
			e.TaskID, e.RunUntil = id, time.Time{}
		}
		return nil
	})
	return id, named(name, err)
}

// checkRunnable returns why this process cannot push a schedule's task, as far as it can tell without the network.
func (s *Scheduler) checkRunnable(e *entry) error {
	if e.unusable != nil {
		return e.unusable
	}
	if e.published != nil && len(e.published.Definition.Envelope) == 0 {
		return adapters.Unsupported("its task could not be stored, so only a process with its configuration can run it")
	}
	backend, err := s.config.Queues.Resolve(e.Queue)
	if err != nil {
		return err
	}
	if (e.sealed || backend.Keyring != nil) && !backend.Keyring.HasKeys() {
		return fmt.Errorf("%w: queue %q is encrypted, and this process has none of its keys", encryption.ErrNoKey, e.Queue)
	}
	return nil
}

// update changes the record of a schedule, and starts again if someone else was quicker.
func (s *Scheduler) update(ctx context.Context, name string, change func(context.Context, *entry, time.Time) error) error {
	return named(name, s.untilCommitted(ctx, func(ctx context.Context) error {
		e, clock, err := s.find(ctx, name)
		if err != nil {
			return err
		}
		if e.unreadable != nil {
			return e.unreadable
		}
		if err := change(ctx, e, clock.now()); err != nil {
			return err
		}
		txn := e.txn(clock.now())
		if e.isStored() {
			txn.Writes = append(txn.Writes, markChanged(e.Queue))
		}
		return commit(ctx, e.store, txn)
	}))
}

// withDirectory is untilCommitted for a change that may write the directory.
func (s *Scheduler) withDirectory(ctx context.Context, try func(context.Context) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
		return s.untilCommitted(ctx, try)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// untilCommitted repeats a change for as long as it conflicts with others, and then tells this process's workers.
func (s *Scheduler) untilCommitted(ctx context.Context, try func(context.Context) error) error {
	defer s.changes.notify()
	curve := backoff.Curve{First: time.Millisecond, Max: 50 * time.Millisecond, Factor: 1.5}
	for conflicts := 1; ; conflicts++ {
		bounded, cancel := context.WithTimeout(ctx, callTimeout)
		err := try(bounded)
		cancel()
		if !errors.Is(err, adapters.ErrConflict) {
			return err
		}
		if !backoff.Sleep(ctx, curve.Delay(conflicts)) {
			return ctx.Err()
		}
	}
}
