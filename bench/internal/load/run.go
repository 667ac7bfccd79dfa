package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Run connects, prints a line, waits for its input to close, so that several
// processes can start together, and then runs the load. It prints another line
// when the timed span ends, and a [Report] when it has checked the outcome.
func Run(ctx context.Context, spec Spec, system System) error {
	if _, err := system.Count(ctx); err != nil && !spec.Spooled {
		return err
	}
	r := &run{Spec: spec, system: system}
	role := r.work
	if !spec.Work {
		role = r.push
		if err := r.makeProducers(); err != nil {
			return err
		}
	}
	fmt.Println(`"ready"`)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if err := role(ctx); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r.report)
}

type run struct {
	Spec
	system    System
	producers []Push
	report    Report
	cpuBefore time.Duration
}

func (r *run) startClocks() { r.cpuBefore, r.report.Start = cpuTime(), time.Now().UnixMicro() }

func (r *run) timed(span func() error) error {
	if r.Profile != "" {
		file, err := os.Create(r.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	r.startClocks()
	err := span()
	r.report.End = time.Now().UnixMicro()
	r.report.CPU = (cpuTime() - r.cpuBefore).Microseconds()
	fmt.Println(`"timed"`)
	r.report.Peak = PeakMemory(os.Getpid())
	return err
}

func (r *run) makeProducers() error {
	for range r.Concurrency {
		push, err := r.system.Producer()
		if err != nil {
			return err
		}
		r.producers = append(r.producers, push)
	}
	return nil
}

// push is timed from the first call to the return of the last.
func (r *run) push(ctx context.Context) error {
	total := r.Tasks + 2*r.Backlog
	err := r.timed(func() error {
		var (
			next  atomic.Int64
			group errgroup.Group
		)
		for _, push := range r.producers {
			group.Go(func() error { return r.produce(ctx, push, &next, total) })
		}
		if err := group.Wait(); err != nil || !r.Outbox {
			return err
		}
		return AwaitLeft(ctx, r.system, total)
	})
	if err != nil || r.Paced || r.Spooled { // those are checked where they arrive
		return err
	}
	if r.Debounce > 0 {
		total = r.DebounceKeys()
	}
	return ExpectLeft(ctx, r.system, total)
}

func (r *run) produce(ctx context.Context, push Push, next *atomic.Int64, total int) error {
	letter, size := r.Letters(), max(r.Batch, 1)
	letters := make([]Letter, 0, size)
	for {
		first := int(next.Add(int64(size))) - size
		if first >= total {
			return nil
		}
		if r.Paced { // at random, so as not to fall in step with a poll
			time.Sleep(10*time.Millisecond + rand.N(20*time.Millisecond))
		}
		letters = letters[:0]
		for id := first; id < min(first+size, total); id++ {
			letters = append(letters, letter(id))
		}
		if err := push(ctx, letters); err != nil {
			return err
		}
	}
}

// work is timed from the making of the worker until the broker has every
// acknowledgement. The worker is told to stop after the last job, so that it
// does not sit on a batch, but the rest of its shutdown is not timed.
func (r *run) work(ctx context.Context) error {
	job := NewJob(r.Spec)
	stopped := make(chan error, 1)
	err := r.timed(func() error {
		stop, err := r.system.Start(ctx, job.Run)
		if err != nil {
			return err
		}
		if lagger, ok := r.system.(Lagger); ok {
			r.report.Start += lagger.Lag().Microseconds()
		}
		if err := r.awaitJobs(ctx, job); err != nil {
			return err
		}
		go func() { stopped <- stop() }()
		for ; ; time.Sleep(time.Millisecond) {
			if counts, err := r.system.Count(ctx); err != nil || counts.Running == 0 {
				return err
			}
		}
	})
	if err != nil {
		return err
	}
	err = <-stopped
	r.report.Ran, r.report.Waits, r.report.EarlyPeak = job.Ran, job.waits, job.earlyPeak
	return errors.Join(err, ExpectLeft(ctx, r.system, 2*r.Backlog-int(job.beyond.Load())), r.expectKept(ctx))
}

func (r *run) expectKept(ctx context.Context) error {
	if !r.Keep {
		return nil
	}
	kept, err := r.system.(Keeper).CountFinished(ctx)
	if err == nil && kept != r.Tasks {
		return fmt.Errorf("the broker keeps %d finished tasks, not %d", kept, r.Tasks)
	}
	return err
}

// ErrMissedTick fails a load whose schedules were not in place before their tick.
var ErrMissedTick = errors.New("the schedules were not ready in time")

func (r *run) awaitJobs(ctx context.Context, job *Job) error {
	switch {
	case !r.Tick.IsZero():
		if time.Now().After(r.Tick) {
			return ErrMissedTick
		}
		time.Sleep(time.Until(r.Tick))
		r.startClocks()
		<-job.done
	case r.Idle > 0:
		time.Sleep(r.Idle / 5) // starting is not idling
		r.startClocks()
		time.Sleep(r.Idle)
	case r.Processes <= 1:
		<-job.done
	default: // only the broker knows what the others did; it is asked in a lull
		for seen := int64(-1); ; time.Sleep(10 * time.Millisecond) {
			if count := job.count.Load(); count != seen {
				seen = count
			} else if counts, err := r.system.Count(ctx); err != nil || counts.Left() == 0 {
				return err
			}
		}
	}
	return nil
}

// AwaitLeft returns when the broker has that many tasks to do.
func AwaitLeft(ctx context.Context, system System, want int) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if counts, err := system.Count(ctx); err != nil || counts.Left() >= want {
			return err
		}
	}
}

// ExpectLeft returns an error unless the broker has that many tasks to do.
func ExpectLeft(ctx context.Context, system System, want int) error {
	counts, err := system.Count(ctx)
	if err == nil && counts.Left() != want {
		return fmt.Errorf("the broker has %+v, and should have %d in all", counts, want)
	}
	return err
}
