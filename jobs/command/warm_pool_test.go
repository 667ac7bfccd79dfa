//go:build unix

package command_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func concurrency(n int) queuemanager.Config {
	return queuemanager.Config{Defaults: queuemanager.QueueConfig{Concurrency: n}}
}

// laterStartsWait is a prelude that holds every process but the first.
const laterStartsWait = `if len(open("started").readlines()) > 1: gate("ready")`

func TestOneProcessStartsBeforeTheFirstClaimAndMoreUpToTheConcurrency(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{prelude: `gate("ready")`, config: concurrency(3)})
	var ids []string
	for range 30 {
		ids = append(ids, s.push(`note("running"); gate("go")`))
	}
	s.work()
	s.awaitNoted("started", 1)
	expect.Equal(t, "the first task's status", s.status(ids[0]).Status, adapters.Waiting)
	expect.Equal(t, "processes", len(s.noted("started")), 1)

	s.open("ready")
	s.awaitNoted("running", 3)
	s.open("go")
	for _, id := range ids {
		expect.NoError(t, s.outcome(id).Err)
	}
	expect.Equal(t, "processes", len(s.noted("started")), 3)
}

func TestASlowStartUsesNoneOfTheTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	s := startSite(t, setup{prelude: laterStartsWait, warm: command.WarmConfig{RecycleRuns: 1}})
	s.pid("")
	id := s.push("", slmq.Timeout(timeout), slmq.Attempts(1))
	expect.Eventually(t, "the task is claimed", func() bool { return s.status(id).Status == adapters.Running })
	claimed := time.Now()
	expect.Eventually(t, "the timeout has passed", func() bool { return time.Since(claimed) > timeout })
	s.open("ready")
	expect.NoError(t, s.outcome(id).Err)
}

func TestATaskTakesAFreeProcessWithoutWaitingForANewOne(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{prelude: laterStartsWait, config: concurrency(2)})
	s.push(`note("running"); gate("go")`)
	s.awaitNoted("running", 1)
	second := s.push("")
	s.awaitNoted("started", 2)
	s.open("go")
	expect.NoError(t, s.outcome(second).Err)
}

func TestAFailedStartHandsTheTaskBackAndBacksOff(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]string{
		"ended before it was ready: exit status 1: no model": `sys.exit("no model")`,
		"bad line before it was ready":                       `raw(b"READY\n"); gate("never")`,
		`wrote "result" before it was ready`:                 `send({"result": 1}); gate("never")`,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, setup{prelude: `if not os.path.exists("mended"): ` + fault})
			id := s.push("", slmq.Attempts(1))
			first := s.outcome(id)
			expect.ErrorContains(t, first.Err, want)
			expect.Equal(t, "released", first.Released, true)

			warnings := func() []observer.LoggedEntry { return s.Logs.FilterMessageSnippet("failed to start").All() }
			expect.Eventually(t, "a third start has failed", func() bool { return len(warnings()) >= 3 })
			if apart := warnings()[2].Time.Sub(warnings()[1].Time); apart < 450*time.Millisecond {
				t.Errorf("the third start failed %v after the second", apart)
			}
			s.open("mended")
			task, err := s.queue().Wait(t.Context(), id)
			expect.NoError(t, err)
			expect.Equal(t, "attempts", task.Tally.Attempts, 1)
		})
	}
}

func TestAProcessThatIsNeverReadyIsGivenUp(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{prelude: `gate("never")`, warm: command.WarmConfig{StartTimeout: 100 * time.Millisecond}})
	outcome := s.run("")
	expect.ErrorContains(t, outcome.Err, `did not write {"ready": true}`)
	expect.Equal(t, "released", outcome.Released, true)
}

func TestAProcessThatExitsOnceReadyIsAFailedStart(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{prelude: `send({"ready": True}); sys.exit()`})
	expect.Eventually(t, "two starts have failed", func() bool { return s.Logs.FilterMessageSnippet("failed to start").Len() >= 2 })
}

func TestAProcessThatExitsBeforeItReadsItsFirstTaskIsAFailedStart(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells that a task was not read")
	}
	const fault = `send({"ready": True}); connection.recv(1, socket.MSG_PEEK); sys.exit()`
	s := startSite(t, setup{prelude: `if not os.path.exists("mended"): ` + fault})
	id := s.push("", slmq.Attempts(1))
	expect.Equal(t, "released", s.outcome(id).Released, true)
	expect.Eventually(t, "a start has failed", func() bool { return s.Logs.FilterMessageSnippet("failed to start").Len() > 0 })
	s.open("mended")
	_, err := s.queue().Wait(t.Context(), id)
	expect.NoError(t, err)
}

func TestAProcessThatExitsBetweenTasksCostsNoAttempt(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells that a task was not read")
	}
	s := startSite(t, setup{})
	s.pid(`send(reply); connection.recv(1, socket.MSG_PEEK); sys.exit()`)
	id := s.push("", slmq.Attempts(1))
	expect.ErrorContains(t, s.outcome(id).Err, "before it read the task")
	_, err := s.queue().Wait(t.Context(), id)
	expect.NoError(t, err)

	s.pid(`send(reply); sys.exit()`)
	s.awaitNoted("started", 3) // with no task to ask for it
}

func TestATimeoutOrACancellationEndsTheProcessAndItsChildren(t *testing.T) {
	t.Parallel()
	const hang = `signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0: note("running")
gate("never")`
	t.Run("timeout", func(t *testing.T) {
		t.Parallel()
		s := startSite(t, setup{})
		first := s.pid("")
		outcome := s.run(hang, slmq.Timeout(200*time.Millisecond))
		expect.ErrorContains(t, outcome.Err, "timed out after 200ms")
		expect.Equal(t, "the status", outcome.Status, events.JobStatusFailure)
		expect.Eventually(t, "the process is gone", func() bool { return !isRunning(first) })
		s.pid("")
	})
	t.Run("cancellation", func(t *testing.T) {
		t.Parallel()
		s := startSite(t, setup{})
		id := s.push(hang)
		pids := append(s.awaitNoted("running", 1), s.noted("started")[0])
		cancel(s, id)
		expect.ErrorIs(t, s.outcome(id).Err, adapters.ErrCancelled)
		expect.Eventually(t, "the processes are gone", func() bool { return !slices.ContainsFunc(pids, isRunning) })
		s.pid("")
	})
}

func cancel(s *site, id string) {
	queue, err := inspect.New(s.Manager).Queue("q")
	expect.NoError(s.t, err)
	expect.NoError(s.t, errors.Join(queue.Change(s.t.Context(), adapters.Change{Action: adapters.Cancel}, id)...))
}

func TestATaskThatIsCancelledDuringAStartNeverRuns(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{prelude: laterStartsWait, warm: command.WarmConfig{RecycleRuns: 1}})
	s.pid("")
	id := s.push(`note("ran")`)
	expect.Eventually(t, "the task is claimed", func() bool { return s.status(id).Status == adapters.Running })
	cancel(s, id)
	expect.Eventually(t, "the worker knows", func() bool { return s.Logs.FilterMessage("task cancelled").Len() > 0 })
	s.open("ready")
	expect.Equal(t, "the next task's process", s.pid(""), s.noted("started")[1])
	expect.Equal(t, "runs", len(s.noted("ran")), 0)
}

func TestRecycling(t *testing.T) {
	t.Parallel()
	t.Run("by runs", func(t *testing.T) {
		t.Parallel()
		s := startSite(t, setup{warm: command.WarmConfig{RecycleRuns: 2}})
		pids := []int{s.pid(""), s.pid(""), s.pid("")}
		expect.Equal(t, "processes", pids, []int{pids[0], pids[0], s.noted("started")[1]})
		expect.Equal(t, "the processes that saw their input end", s.noted("ended"), pids[:1])
	})
	t.Run("by the memory of a descendant", func(t *testing.T) {
		t.Parallel()
		if runtime.GOOS != "linux" {
			t.Skip("only Linux measures it")
		}
		s := startSite(t, setup{warm: command.WarmConfig{RecycleMemory: 64 << 20}})
		first := s.pid("")
		expect.Equal(t, "the second task's process", first, s.pid(`
if os.fork() == 0: ballast = b"x" * (64 << 20); note("grown"); gate("never")
gate("grown")`))
		expect.Equal(t, "the third task's process", s.pid(""), s.noted("started")[1])
	})
}

func TestShutdownEndsEveryProcess(t *testing.T) {
	t.Parallel()
	t.Run("by the end of its input", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, setup{})
		worker := s.work()
		id := s.push(`note("running"); gate("go")`)
		pids := s.awaitNoted("running", 1)
		worker.Stop("the test says so")
		s.open("go")
		expect.NoError(t, worker.Wait(), s.outcome(id).Err)
		expect.Equal(t, "the processes that saw their input end", s.noted("ended"), pids)
		expect.Equal(t, "it is running", isRunning(pids[0]), false)
	})
	t.Run("that ignores the end of its input", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, setup{})
		worker := s.work()
		pid := s.pid(`send(reply); gate("never")`)
		expect.NoError(t, worker.Shutdown(t.Context()))
		expect.Equal(t, "it is running", isRunning(pid), false)
	})
	t.Run("that is busy or starting, and hands the tasks back", func(t *testing.T) {
		t.Parallel()
		config := concurrency(2)
		config.Grace = time.Millisecond
		s := newSite(t, setup{prelude: laterStartsWait, config: config})
		worker := s.work()
		ids := []string{s.push(`note("running"); gate("never")`)}
		s.awaitNoted("running", 1)
		ids = append(ids, s.push(""))
		s.awaitNoted("started", 2)
		expect.NoError(t, worker.Shutdown(t.Context()))
		expect.Equal(t, "one is running", slices.ContainsFunc(s.noted("started"), isRunning), false)
		for _, id := range ids {
			expect.Equal(t, "the status", s.status(id).Status, adapters.Waiting)
			expect.Equal(t, "attempts", s.status(id).Tally.Attempts, 0)
		}
	})
	t.Run("before the first is ready", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, setup{prelude: `gate("never")`})
		worker := s.work()
		pids := s.awaitNoted("started", 1)
		expect.NoError(t, worker.Shutdown(t.Context()))
		expect.Equal(t, "it is running", isRunning(pids[0]), false)
	})
}

// Three workers share the job, and one stops midway. Some tasks kill their process once.
func TestEachTaskGetsItsOwnAnswerAmongWorkersCrashesAndRecycling(t *testing.T) {
	t.Parallel()
	const tasks, crashEvery = 300, 30
	s := newSite(t, setup{config: concurrency(2), warm: command.WarmConfig{RecycleRuns: 50}})
	for i := range tasks {
		code := `reply = {"result": task["id"]}`
		if i%crashEvery == 0 {
			code += "\nif task['attempt'] == 1: os._exit(1)"
		}
		s.push(code, slmq.Backoff(time.Millisecond))
	}
	workers := []*slmq.Worker{s.work(), s.work(), s.work()}
	expect.Eventually(t, "the work is under way", func() bool { return len(s.Outcomes()) > tasks/10 })
	expect.NoError(t, workers[0].Shutdown(t.Context()))
	expect.Eventually(t, "all have run", func() bool { return len(s.Outcomes()) >= tasks+tasks/crashEvery })
	expect.NoError(t, workers[1].Shutdown(t.Context()), workers[2].Shutdown(t.Context()))

	succeeded := slices.DeleteFunc(s.Outcomes(), func(o rig.Outcome) bool { return o.Err != nil })
	expect.Equal(t, "successes", len(succeeded), tasks)
	for _, outcome := range succeeded {
		expect.Equal(t, "the result", string(outcome.Result), `"`+outcome.ID+`"`)
	}
	expect.Equal(t, "one is running", slices.ContainsFunc(s.noted("started"), isRunning), false)
}

func TestAProcessThatIsNotReadyHoldsUpNoOtherJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{prelude: `gate("ready")`, config: concurrency(2)})
	warmID := s.push("")
	otherID, err := s.queue().Push(t.Context(), "other", 1)
	expect.NoError(t, err)
	other := slmq.Handle(slmq.Define[int]("other"), slmq.JobFunc[int](func(context.Context, int) error { return nil }))
	worker, err := s.Worker([]slmq.Handler{slmq.HandleAny(s.job), other}, "q")
	expect.NoError(t, err)
	expect.NoError(t, worker.Start(t.Context()))
	defer func() { expect.NoError(t, worker.Shutdown(t.Context())) }()

	expect.NoError(t, s.outcome(otherID).Err)
	s.open("ready")
	expect.NoError(t, s.outcome(warmID).Err)
	expect.Equal(t, "processes", len(s.noted("started")), 1)
}
