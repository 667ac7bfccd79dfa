package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestTreesAndUniqueTasksNeedNoOrdinaryBroker(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.fail(errDown, "send")
		p.push(unique("row"))
		p.push(task("root", task("child")))
		expect.Equal(w.T, "what ran", p.drain(), []string{"row", "root", "child"})
	}, ordinary, withRecords)
}

func TestForwardersKeepTheOrder(t *testing.T) {
	on(t, func(w *world) {
		// Each send is slower than the next, so it would be overtaken.
		var sends atomic.Int64
		slow := func(_ context.Context, call string, do func()) error {
			if call == "send" {
				time.Sleep(4 * time.Second / time.Duration(sends.Add(1)*sends.Load()))
			}
			do()
			return nil
		}
		var children []adapters.Node
		var jobs []string
		for i := range 250 {
			jobs = append(jobs, fmt.Sprint(i))
			children = append(children, inB(task(jobs[i])))
		}
		p := w.start()
		p.push(task("small", children[:30]...))
		p.push(task("large", children[30:]...))
		roots := p.take("a", "small", "large")
		for range 3 {
			w.startWorker().setFault(slow)
		}
		for _, d := range roots {
			expect.NoError(w.T, p.settle("a", attempt.Done(d)))
			pause()
		}
		time.Sleep(10 * time.Second)
		p.take("b", jobs...)
	}, forwarded)
}

func TestChildWaitsForItsBroker(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		root := p.push(task("root", inB(task("child"))))
		p.fail(errDown, "send")
		p.run("root")
		time.Sleep(5 * time.Minute)
		expect.Equal(w.T, "counts", p.counts("b"), adapters.Counts{adapters.Waiting: 1})
		p.mend()
		expect.Equal(w.T, "what ran", p.drain(), []string{"child"})
		expect.Equal(w.T, "tally", p.expect(root+".1", adapters.Finished).Tally, adapters.Tally{Attempts: 1})
	}, forwarded)
}

func TestChildThatItsBrokerRefusesFailsVisibly(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		root := p.push(task("root", task("child")))
		p.fail(errors.New("too ugly"), "send")
		p.run("root")
		pause()
		if text := p.expect(root, adapters.Failed).Error; !strings.Contains(text, `queue "a" refused the task: too ugly`) {
			w.Errorf("the error is %q", text)
		}
		p.mend()
		expect.NoError(w.T, p.change(adapters.Retry, root))
		expect.Equal(w.T, "what ran", p.drain(), []string{"child"})
		p.expect(root, adapters.Finished)
	}, forwarded)
}

func TestFailedPushIsUndone(t *testing.T) {
	for name, inject := range map[string]func(*process){
		"refused":  func(p *process) { p.fail(errors.New("refused"), "send") },
		"not sent": func(p *process) { p.fail(adapters.ErrNotSent, "send") },
	} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				p := w.startWorker()
				for _, period := range []time.Duration{0, time.Hour} {
					n := followed(task("root", task("child")))
					n.Plan.Unique, n.Plan.UniqueFor = "key", period
					inject(p)
					id, err := p.tryPush(n)
					expect.Equal(w.T, "the push failed", err != nil, true)
					p.mend()
					expect.Equal(w.T, "what ran", p.drain(), nil)
					p.expectGone(id)
					expect.Equal(w.T, "failed tasks", p.counts("a")[adapters.Failed], 0)

					p.push(n)
					expect.Equal(w.T, "what ran", p.drain(), []string{"root", "child", "on-finished"})
				}
			}, forwarded)
		})
	}
}

func TestFailedPushCanBeRepeatedUnderItsID(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		for _, period := range []time.Duration{0, time.Hour} {
			n := unique("job")
			n.ID, n.Plan.UniqueFor = period.String(), period
			p.fail(errDown, "send")
			_, err := p.tryPush(n)
			expect.ErrorIs(w.T, err, adapters.ErrUnreachable)
			p.mend()
			p.push(n)
			p.run("job")
			p.expect(n.ID, adapters.Finished)
		}
	}, forwarded)
}

func TestClosingForwardsWhatWasJustReleased(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		p.push(task("root", task("child")))
		p.run("root")
		expect.NoError(w.T, p.a.Close())
		w.start().take("a", "child")
	}, forwarded)
}

func TestOperatorWithoutAForwarderSendsWhatAnActionReleases(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		n := task("root", task("child"))
		n.Plan.OnFailed = new(task("on-failed"))
		root := p.push(n)
		expect.NoError(w.T, p.change(adapters.Cancel, root))
		p.run("on-failed")
		expect.NoError(w.T, p.change(adapters.Retry, root))
		p.take("a", "root")
	}, forwarded)
}

func TestTwoCopiesOfARowRunOnce(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		n := task("root", task("child"))
		n.ID = p.push(n)
		p.push(n)
		expect.Equal(w.T, "what ran", p.drain(), []string{"root", "child"})
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 2})
	}, allKinds...)
}

func TestCopyWithoutARowIsBuriedNotDropped(t *testing.T) {
	on(t, func(w *world) {
		m := task("stranger").Message
		m.ID, m.Tracked = "stranger", true
		expect.NoError(w.T, batch.First(w.bare("a").Send(w.Context(), []adapters.Message{m})))
		p := w.start()
		expect.Equal(w.T, "what ran", p.drain(), nil)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Failed: 1})
	}, allKinds...)
}

func TestTaskThatIsDeletedWhileItIsSentLeavesNothingBuried(t *testing.T) {
	for _, deleted := range []string{"root", "child"} {
		t.Run(deleted, func(t *testing.T) {
			on(t, func(w *world) {
				sender, other := w.start(), w.start()
				n := task("root", task("child"))
				n.ID = "tree"
				if deleted == "child" {
					sender.push(n)
					sender.run("root")
				}
				// The copy arrives, and is received, before its sender hears of that.
				sender.setFault(func(_ context.Context, call string, do func()) error {
					if call != "send" {
						do()
						return nil
					}
					expect.NoError(w.T, other.change(adapters.Delete, n.ID))
					do()
					other.take("a")
					return nil
				})
				if deleted == "root" {
					sender.push(n)
				}
				sender.a.Flush(w.Context())
				expect.Equal(w.T, "what ran", other.drain(), nil)
				expect.Equal(w.T, "counts", other.counts("a"), adapters.Counts{})
				other.expectGone(n.ID)
				other.expectGone(n.ID + ".1")
			}, forwarded)
		})
	}
}

func TestSecondCopyOfABuriedAndDeletedTaskIsDropped(t *testing.T) {
	on(t, func(w *world) {
		p, n := w.start(), unique("job")
		n.ID = p.push(n)
		first := p.take("a", "job")[0]
		expect.NoError(w.T, batch.First(w.bare("a").Send(w.Context(), []adapters.Message{first.Message})))
		expect.NoError(w.T, p.settle("a", attempt.Bury(first)))
		expect.NoError(w.T, p.change(adapters.Delete, n.ID))
		expect.Equal(w.T, "what ran", p.drain(), nil)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{})
	}, forwarded)
}

func TestDeletedChildWhoseCopyWaitsCannotBeChanged(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		root := p.push(task("root", task("child")))
		p.run("root")
		p.a.Flush(w.Context())
		expect.NoError(w.T, p.change(adapters.Delete, root))
		expect.ErrorIs(w.T, p.change(adapters.Cancel, root+".1"), adapters.ErrNotFound)
	}, forwarded)
}

// A migration leaves such rows for the messages that an earlier release sent.
func TestForwardedRowOfTheLocalTableRunsOnceWhenItsMessageComes(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		for _, job := range []string{"runs", "cancelled"} {
			m := task(job).Message
			m.ID = job
			row := adapters.Row{Queue: "a", Message: m, State: adapters.StateForwarded, Unique: job}
			expect.NoError(w.T, batch.First(w.store.Table("a", w.history).Insert(w.Context(), []adapters.Insertion{{Rows: []adapters.Row{row}}})))
			m.Tracked, m.Delay = true, time.Minute
			expect.NoError(w.T, batch.First(w.bare("a").Send(w.Context(), []adapters.Message{m, m})))
		}
		p.take("a")
		_, err := p.tryPush(unique("runs"))
		expect.ErrorIs(w.T, err, adapters.ErrDuplicate)
		expect.NoError(w.T, p.change(adapters.Cancel, "cancelled"))

		expect.Equal(w.T, "what ran", p.drain(), []string{"runs"})
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 1, adapters.Failed: 1})
		p.push(unique("runs"))
	}, ordinary, withRecords)
}

func TestUnsurePushSparesARootThatIsRunning(t *testing.T) {
	on(t, func(w *world) {
		producer, worker := w.start(), w.startWorker()
		var root *adapters.Delivery
		producer.setFault(func(_ context.Context, call string, do func()) error {
			do()
			if call != "send" {
				return nil
			}
			root = worker.take("a", "root")[0]
			return errDown
		})
		id, err := producer.tryPush(task("root", task("child")))
		expect.ErrorIs(w.T, err, adapters.ErrUnreachable)
		expect.NoError(w.T, worker.settle("a", attempt.Done(root)))
		expect.Equal(w.T, "what ran", worker.drain(), []string{"child"})
		worker.expect(id, adapters.Finished)
	}, forwarded)
}

func TestPusherThatDiesWithAPeriodicKeyLosesNoTask(t *testing.T) {
	on(t, func(w *world) {
		p, n := w.start(), unique("job")
		n.Plan.UniqueFor = time.Hour
		p.crashAfter(1)
		_, err := p.tryPush(n)
		expect.ErrorIs(w.T, err, adapters.ErrUnreachable)
		other := w.startWorker()
		_, err = other.tryPush(n)
		expect.ErrorIs(w.T, err, adapters.ErrDuplicate)
		expect.Equal(w.T, "what ran", other.drain(), []string{"job"})
	}, forwarded)
}

func TestForwarderSendsItsFirstRowIfItCannotClaimMore(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(task("root", task("1"), task("2")))
		p.run("root")
		var calls atomic.Int64
		p.setFault(func(_ context.Context, _ string, do func()) error {
			if calls.Add(1) == 2 {
				return errDown
			}
			do()
			return nil
		})
		p.a.Flush(w.Context())
		p.take("a", "1", "2")
	}, forwarded)
}

func TestForwardedTaskKeepsItsFailuresOverManualRetries(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		id := p.push(unique("job"))
		var want []string
		for i := range adapters.MaxFailures + 2 {
			s := attempt.Bury(p.take("a", "job")[0])
			s.Error = fmt.Sprint("failure ", i)
			expect.NoError(w.T, p.settle("a", s))
			want = append(want, s.Error)
			var got []string
			for _, f := range p.expect(id, adapters.Failed).Failures {
				got = append(got, f.Error)
			}
			expect.Equal(w.T, "failures", got, want[max(len(want)-adapters.MaxFailures, 0):])
			expect.NoError(w.T, p.change(adapters.Retry, id))
		}
	}, forwarded)
}

func TestOutcomeIsRefusedIfAnOperatorHasEndedTheTaskTheSameWay(t *testing.T) {
	tests := map[string]struct {
		actions []adapters.Action
		outcome adapters.Verb
	}{
		"a burial after a cancellation": {[]adapters.Action{adapters.Cancel}, adapters.Bury},
		"a success after a skip":        {[]adapters.Action{adapters.Cancel, adapters.Skip}, adapters.Done},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				p := w.start()
				id := p.push(unique("job"))
				running := p.take("a", "job")[0]
				for _, action := range test.actions {
					expect.NoError(w.T, p.change(action, id))
				}
				expect.ErrorIs(w.T, p.settle("a", attempt.End(running, test.outcome)), adapters.ErrLeaseLost)
				expect.Equal(w.T, "whether its record says that it runs", strings.Contains(w.record(id), `"running"`), false)
				expect.Equal(w.T, "what ran", p.drain(), nil)
			}, allKinds...)
		})
	}
}
