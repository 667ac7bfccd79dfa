package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// inBubble runs a test on a fake clock and a broker in memory.
func inBubble(t *testing.T, config queuemanager.Config, options queuemanager.Options, test func(*testing.T, *rig.Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, rig.New(t, config, options)) })
}

func plain(t *testing.T, test func(*testing.T, *rig.Rig)) {
	t.Helper()
	inBubble(t, queuemanager.Config{}, queuemanager.Options{}, test)
}

// history spells runs as attempt:status.
func history(r *rig.Rig) string {
	var runs []string
	for _, o := range r.Outcomes() {
		runs = append(runs, fmt.Sprintf("%d:%d", o.Attempt, o.Status))
	}
	return strings.Join(runs, " ")
}

type brokenError struct{ text *string }

func (e brokenError) Error() string { return *e.text }

func TestTheErrorChoosesTheOutcome(t *testing.T) {
	no := errors.New("no")
	for name, c := range map[string]struct {
		first   func(ctx context.Context) error // later runs succeed
		history string
		text    string
		wait    time.Duration // the least before the second run
	}{
		"success":      {func(context.Context) error { return nil }, "1:1", "", 0},
		"error":        {func(context.Context) error { return no }, "1:3 2:1", "no", 5 * time.Second},
		"bury":         {func(context.Context) error { return fmt.Errorf("so: %w", slmq.Bury(no)) }, "1:2", "so: no", 0},
		"bury nil":     {func(context.Context) error { return slmq.Bury(nil) }, "1:2", "buried by its job", 0},
		"retry after":  {func(context.Context) error { return slmq.RetryAfter(time.Minute, no) }, "1:3 2:1", "no", time.Minute},
		"release":      {func(context.Context) error { return slmq.Release(time.Minute) }, "1:3 1:1", "", time.Minute},
		"panic":        {func(context.Context) error { panic(42) }, "1:3 2:1", "panic: 42", 5 * time.Second},
		"broken error": {func(context.Context) error { return brokenError{} }, "1:3 2:1", "nil pointer", 5 * time.Second},
		"goexit":       {func(context.Context) error { runtime.Goexit(); return nil }, "1:3 2:1", "Goexit", 5 * time.Second},
		"timeout":      {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, "1:3 2:1", "timed out after 20s", 5 * time.Second},
		"late success": {func(ctx context.Context) error { <-ctx.Done(); return nil }, "1:1", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			plain(t, func(t *testing.T, r *rig.Rig) {
				r.Push("q", 1, slmq.Timeout(20*time.Second))
				r.Start(rig.Job(func(ctx context.Context, _ int) error {
					if len(r.Outcomes()) == 0 {
						return c.first(ctx)
					}
					return nil
				}), "q")
				time.Sleep(10 * time.Minute)

				runs := r.Outcomes()
				if got := history(r); got != c.history {
					t.Fatalf("runs %s, want %s", got, c.history)
				}
				if err := runs[0].Err; (err == nil) != (c.text == "") || err != nil && !strings.Contains(err.Error(), c.text) {
					t.Errorf("error %v, want %q", err, c.text)
				}
				if gap := runs[len(runs)-1].At.Sub(runs[0].At); gap < c.wait || gap > c.wait*5/4 {
					t.Errorf("ran again after %v, want %v", gap, c.wait)
				}
			})
		})
	}
}

func TestBackoffTriplesUntilTheLastAttempt(t *testing.T) {
	inBubble(t, queuemanager.Config{}, queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		r.Start(rig.Job(func(context.Context, int) error { return errors.New("no") }), "q")
		time.Sleep(12 * time.Hour)

		runs, least := r.Outcomes(), 5*time.Second
		if len(runs) != 10 || runs[9].Status != events.JobStatusFailure {
			t.Fatalf("runs %s", history(r))
		}
		for i, run := range runs[:9] {
			if run.Delay < least || run.Delay > min(least*6/5, 6*time.Hour) || runs[i+1].At.Sub(run.At) < run.Delay {
				t.Errorf("after attempt %d: delay %v, want from %v", i+1, run.Delay, least)
			}
			least = min(least*3, 5*time.Hour)
		}
	})
}

func TestOptionsAreLayered(t *testing.T) {
	for name, c := range map[string]struct {
		queue, configured int
		definition, task  []slmq.Option
		want              int
	}{
		"default":       {want: 10},
		"queue":         {queue: 2, want: 2},
		"definition":    {queue: 2, definition: []slmq.Option{slmq.Attempts(3)}, want: 3},
		"configuration": {queue: 2, definition: []slmq.Option{slmq.Attempts(3)}, configured: 4, want: 4},
		"task":          {queue: 2, definition: []slmq.Option{slmq.Attempts(3)}, configured: 4, task: []slmq.Option{slmq.Attempts(5)}, want: 5},
	} {
		t.Run(name, func(t *testing.T) {
			config := queuemanager.Config{
				Queues: map[string]queuemanager.QueueConfig{"q": {Attempts: c.queue}},
				Jobs:   map[string]queuemanager.JobConfig{"job": {Attempts: c.configured}},
			}
			inBubble(t, config, queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
				r.Push("q", 1, c.task...)
				definition := append(c.definition, slmq.BackoffFunc(func(attempt int) time.Duration { return time.Duration(attempt) * time.Second }))
				r.Start(rig.Job(func(ctx context.Context, _ int) error {
					return fmt.Errorf("of %d", slmq.Current(ctx).Options().Attempts)
				}, definition...), "q")
				time.Sleep(time.Minute)
				if runs := r.Outcomes(); len(runs) != c.want || runs[0].Err.Error() != fmt.Sprint("of ", c.want) || runs[0].Delay != time.Second {
					t.Errorf("runs %s, the first %+v", history(r), runs[0])
				}
			})
		})
	}
}

func TestErrorTextIsCleanAndShort(t *testing.T) {
	for _, text := range []string{"\xff\xfe\x00", strings.Repeat("é", 5<<20), strings.Repeat("a\xff", 4000)} {
		plain(t, func(t *testing.T, r *rig.Rig) {
			r.Push("q", 1, slmq.Attempts(1))
			r.Start(rig.Job(func(context.Context, int) error { return errors.New(text) }), "q")
			synctest.Wait()
			if got := r.Outcomes()[0].Err.Error(); !utf8.ValidString(got) || len(got) > 8<<10 || got == "" || strings.Contains(got, "\x00") {
				t.Errorf("%d bytes: %.50q", len(got), got)
			}
		})
	}
}

type order struct {
	ID int `json:"id"`
}

func (o *order) Validate() error {
	if o.ID == 0 {
		return errors.New("id is required")
	}
	return nil
}

func TestUnreadablePayloadIsBuriedUnrun(t *testing.T) {
	for _, payload := range []string{`{"id":`, `{"id":"one"}`, `{"id":1} x`, `{}`, ` `, ``} {
		plain(t, func(t *testing.T, r *rig.Rig) {
			_, err := r.Pusher().Queue("q").Push(t.Context(), "order", []byte(payload))
			expect.NoError(t, err)
			r.Start(slmq.Handle(slmq.Define[order]("order"), slmq.JobFunc[order](func(context.Context, order) error {
				t.Errorf("ran with %q", payload)
				return nil
			})), "q")
			time.Sleep(time.Minute)
			if got := history(r); got != "1:2" {
				t.Errorf("%q: runs %s", payload, got)
			}
		})
	}
}

func TestUnknownJobWaitsADayForAnotherWorker(t *testing.T) {
	broker := &rig.Faulty{}
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		_, err := r.Pusher().Queue("q").Push(t.Context(), "new", nil, slmq.Attempts(1))
		expect.NoError(t, err)
		r.Start(rig.Job(func(context.Context, int) error { return nil }), "q")
		time.Sleep(time.Minute)
		if calls, warnings := broker.Calls.Load(), r.Logs.FilterMessageSnippet("no such job").Len(); calls > 80 || warnings != 1 {
			t.Errorf("%d calls and %d warnings in a minute", calls, warnings)
		}
		time.Sleep(23 * time.Hour)
		if got := history(r); got != "" {
			t.Fatalf("runs %s", got)
		}
		time.Sleep(2 * time.Hour)
		if got := history(r); got != "1:2" {
			t.Errorf("runs %s", got)
		}
	})
}

func TestAliasRunsTheJob(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		_, err := r.Pusher().Queue("q").Push(t.Context(), "old", 1, slmq.Metadata("tenant", "acme"))
		expect.NoError(t, err)
		r.Start(rig.Job(func(ctx context.Context, n int) error {
			run := slmq.Current(ctx)
			if n == 1 && run.Job() == "old" && run.Metadata()["tenant"] == "acme" {
				_, err := run.Queue().Push(ctx, "job", 2)
				return err
			}
			return nil
		}, slmq.Aliases("old")), "q")
		time.Sleep(time.Second)
		if got := history(r); got != "1:1 1:1" {
			t.Errorf("runs %s", got)
		}
	})
}

func TestOfflineJobDoesNotChooseItsPushersOutcome(t *testing.T) {
	no := errors.New("no")
	config := queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{"q": {Attempts: 2}, "inline": {URL: "offline:"}}}
	for _, inner := range []error{slmq.Release(time.Second), slmq.Bury(no), slmq.RetryAfter(time.Hour, no)} {
		inBubble(t, config, queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
			r.Push("q", 1)
			r.Start(rig.Job(func(ctx context.Context, n int) error {
				if n == 1 {
					return inner
				}
				_, err := r.Pusher().Queue("inline").Push(ctx, "job", 1)
				if errors.Is(err, no) != errors.Is(inner, no) {
					t.Errorf("the push returned %v", err)
				}
				return err
			}), "q")
			time.Sleep(10 * time.Second)
			if got := history(r); got != "1:3 2:2" {
				t.Errorf("after %v: runs %s", inner, got)
			}
		})
	}
}

func TestRetryGetsTheRawPayloadAsItWasPushed(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		_, err := r.Pusher().Queue("q").Push(t.Context(), "job", []byte("a"), slmq.Attempts(2))
		expect.NoError(t, err)
		r.Start(slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(_ context.Context, payload slmq.RawPayload) error {
			defer clear(payload)
			return errors.New(string(payload))
		})), "q")
		time.Sleep(time.Minute)
		if runs := r.Outcomes(); len(runs) != 2 || runs[1].Err.Error() != "a" {
			t.Errorf("runs %+v", runs)
		}
	})
}
