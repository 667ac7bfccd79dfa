package tracking_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

func TestTreeGoesThroughEveryStatus(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		late := inQueue("b", task("late"))
		late.Delay, late.Payload = time.Minute, bytes.Repeat([]byte{0xFF, 0, '\n'}, 5000)
		root := p.push(followed(task("root", task("early", task("leaf")), late)))
		equal(w.T, "children", p.expect(root, adapters.Waiting).Children, 2)
		equal(w.T, "parent", p.expect(root+".2", adapters.Pending).Parent, root)

		d := p.take("a", "root")[0]
		must(w.T, p.settle("a", renew(d, 0.5)))
		equal(w.T, "progress", p.expect(root, adapters.Running).Progress, 0.125)
		must(w.T, p.settle("a", done(d)))
		p.run("a", "early")
		equal(w.T, "a subtree's progress", p.expect(root+".1", adapters.Success).Progress, 0.5)
		p.run("a", "leaf")
		p.expect(root+".1", adapters.Finished)
		p.take("b")

		time.Sleep(time.Minute + time.Second)
		d = p.take("b", "late")[0]
		equal(w.T, "payload", d.Payload, late.Payload)
		must(w.T, p.settle("b", renew(d, 1)))
		if progress := p.expect(root, adapters.Success).Progress; progress >= 1 || progress < 0.99 {
			w.Fatalf("progress is %v just before the end", progress)
		}
		must(w.T, p.settle("b", done(d)))
		equal(w.T, "progress", p.expect(root, adapters.Finished).Progress, 1)

		equal(w.T, "what it follows", p.take("b", "on-finished")[0].Follows, root)
		tree := p.list(adapters.Query{Tree: root, Limit: 3})
		equal(w.T, "the tree", jobsOf(tree), []string{"root", "early", "leaf", "late"})
		equal(w.T, "a result", string(tree[2].Result), "result of leaf")
		equal(w.T, "the children", jobsOf(p.list(adapters.Query{Parent: root, Limit: 1})), []string{"early", "late"})
	})
}

func TestDescendantThatEndsBadlyFailsItsAncestors(t *testing.T) {
	endings := map[string]func(*process, *adapters.Delivery){
		"failed: boom": func(p *process, d *adapters.Delivery) { must(p.T, p.settle("a", bury(d))) },
		"failed: cancelled": func(p *process, d *adapters.Delivery) {
			must(p.T, p.change(adapters.Cancel, d.ID))
			is(p.T, p.settle("a", renew(d, 0)), adapters.ErrCancelled)
		},
		"was deleted": func(p *process, d *adapters.Delivery) {
			must(p.T, p.change(adapters.Delete, d.ID))
			is(p.T, p.settle("a", done(d)), adapters.ErrLeaseLost)
		},
	}
	for cause, end := range endings {
		t.Run(cause, func(t *testing.T) {
			onBothBrokers(t, func(w *world) {
				p := w.start()
				root := p.push(followed(task("root", task("middle", task("bad"), task("good")))))
				p.run("a", "root")
				p.run("a", "middle")
				leaves := p.take("a", "bad", "good")
				end(p, leaves[0])
				must(w.T, p.settle("a", done(leaves[1])))
				equal(w.T, "error", p.expect(root, adapters.Failed).Error, "descendant "+leaves[0].ID+" "+cause)
				p.run("b", "on-failed")

				if cause == "was deleted" {
					is(w.T, p.change(adapters.Retry, root), adapters.ErrWrongStatus)
					equal(w.T, "what still ran", p.drain(), nil)
					return
				}
				must(w.T, p.change(adapters.Retry, leaves[0].ID))
				p.expect(root, adapters.Success)
				again := p.take("a", "bad")[0]
				equal(w.T, "tally", again.Tally, adapters.Tally{})
				must(w.T, p.settle("a", bury(again)))
				must(w.T, p.change(adapters.Retry, root))
				equal(w.T, "what still ran", p.drain(), []string{"bad", "on-finished"})
				p.expect(root, adapters.Finished)
			})
		})
	}
}

func TestTaskThatWaitsForItsParentCanBeChanged(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := p.push(task("root", task("revived"), task("cancelled"), task("delayed")))
		must(w.T, p.change(adapters.Cancel, root+".1"))
		must(w.T, p.change(adapters.Retry, root+".1"))
		is(w.T, p.change(adapters.Retry, root+".1"), adapters.ErrWrongStatus)
		must(w.T, p.change(adapters.Cancel, root+".2"))
		must(w.T, batch.First(p.a.Change(w.Context(), adapters.Change{Action: adapters.Edit, Delay: new(time.Hour)}, []string{root + ".3"})))
		p.run("a", "root")
		equal(w.T, "what ran", p.drain(), []string{"revived"})
		p.expect(root, adapters.Failed)

		must(w.T, p.change(adapters.Retry, root+".2"))
		must(w.T, p.change(adapters.Retry, root+".3"))
		time.Sleep(2 * time.Hour)
		equal(w.T, "what ran", slices.Sorted(slices.Values(p.drain())), []string{"cancelled", "delayed"})
		p.expect(root, adapters.Finished)
	})
}

func TestEditReachesTheBrokerOrIsRefused(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := p.push(task("root", inQueue("b", task("low")), inQueue("b", task("high"))))
		p.run("a", "root")
		err := batch.First(p.a.Change(w.Context(), adapters.Change{Action: adapters.Edit, Priority: new(int32(5))}, []string{root + ".2"}))
		if !w.records {
			is(w.T, err, errors.ErrUnsupported)
			p.run("b", "low", "high")
			return
		}
		must(w.T, err)
		p.run("b", "high", "low")
	})
}

func TestDeleteTakesDescendantsAlong(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := p.push(followed(task("root", slices.Repeat([]adapters.Node{inQueue("b", task("child", task("leaf")))}, 400)...)))
		p.run("a", "root")
		must(w.T, p.change(adapters.Delete, root))
		for _, id := range []string{root, root + ".400", root + ".800"} {
			_, err := p.b.Find(w.Context(), id)
			is(w.T, err, adapters.ErrNotFound)
		}
		equal(w.T, "what ran", p.drain(), nil)
		equal(w.T, "left in the queue", p.stats("b")[adapters.Waiting]+p.stats("b")[adapters.Failed], 0)
		time.Sleep(w.history.Age)
		p.drain()
		equal(w.T, "records", w.store.keys(), nil)
	})
}

func TestDeletingWhatHasFinishedHarmsNothingElse(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := p.push(followed(task("root", task("first"), task("second"))))
		p.run("a", "root")
		children := p.take("a", "first", "second")
		must(w.T, p.settle("a", done(children[0])))
		must(w.T, p.change(adapters.Delete, children[0].ID))
		must(w.T, p.settle("a", done(children[1])))
		p.expect(root, adapters.Finished)
		must(w.T, p.change(adapters.Delete, root))
		equal(w.T, "what ran", p.drain(), []string{"on-finished"})
	})
}

func TestCrashAtAnyStepOfAParentsSuccessLosesAndDoublesNothing(t *testing.T) {
	for name, root := range map[string]adapters.Node{"plain": task("root"), "planned": task("root", task("static"))} {
		t.Run(name, func(t *testing.T) {
			onBothBrokers(t, func(w *world) {
				added := []adapters.Node{task("added"), inQueue("b", task("elsewhere"))}
				for calls, more := 0, true; more; calls++ {
					victim, heir := w.start(), w.start()
					id := victim.push(root)
					d := victim.take("a", "root")[0]
					crashed := victim.crashAfter(calls)
					_ = victim.settle("a", done(d, added...))
					more = crashed()

					if heir.find(id).Result == nil {
						heir.take("b")
						time.Sleep(lease + time.Second)
						must(w.T, heir.settle("a", done(heir.take("a", "root")[0], added...)))
					}
					want := []string{"added", "elsewhere"}
					if root.Plan != nil {
						want = append(want, "static")
					}
					equal(w.T, "what ran", slices.Sorted(slices.Values(heir.drain())), want)
					equal(w.T, "children", heir.expect(id, adapters.Finished).Children, len(want))
				}
			})
		})
	}
}

func TestChildrenOfALateSuccessAreRefused(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		frozen, heir := w.start(), w.start()
		id := frozen.push(task("root"))
		late := frozen.take("a", "root")[0]
		time.Sleep(lease + time.Second)
		d := heir.take("a", "root")[0]
		is(w.T, frozen.settle("a", done(late, task("unwanted"))), adapters.ErrLeaseLost)
		must(w.T, heir.settle("a", done(d)))
		equal(w.T, "what ran", heir.drain(), nil)
		equal(w.T, "children", heir.expect(id, adapters.Finished).Children, 0)
	})
}

func TestTwoCopiesOfAChildRunOnce(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		root := p.push(followed(task("root", task("twin"), task("sibling"))))
		p.fault = func(call string, do func()) error {
			if do(); call == "send a" {
				do()
			}
			return nil
		}
		p.run("a", "root")
		children := p.take("a", "twin", "sibling")
		must(w.T, p.settle("a", done(children[0])))
		for range 4 {
			time.Sleep(lease / 2)
			must(w.T, p.settle("a", renew(children[1], 0)))
			p.take("a")
		}
		p.expect(root, adapters.Success)
		must(w.T, p.settle("a", done(children[1])))
		equal(w.T, "what still ran", p.drain(), []string{"on-finished"})
	})
}

func TestOwedChildrenKeepTheirQueueFromLookingEmpty(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := p.push(task("root", inQueue("b", task("far")), task("near")))
		p.fail(errDown, "send b")
		p.run("a", "root")
		p.run("a", "near")
		equal(w.T, "waiting", p.stats("b")[adapters.Waiting], 1)

		time.Sleep(10 * time.Second)
		w.start().run("b", "far") // a worker of that queue alone pays the debt
		p.expect(root, adapters.Finished)
		equal(w.T, "waiting", p.stats("a")[adapters.Waiting]+p.stats("b")[adapters.Waiting], 0)
	})
}

func TestChildThatItsBrokerRefusesFailsVisibly(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := p.push(followed(task("root", task("child"))))
		p.fail(errors.New("too large"), "send a")
		p.run("a", "root")
		equal(w.T, "error", p.expect(root+".1", adapters.Failed).Error, `queue "a" refused the task: too large`)
		p.take("a") // the next exchange sends the follow-up
		p.run("b", "on-failed")

		p.fault = nil
		must(w.T, p.change(adapters.Retry, root))
		equal(w.T, "what ran", p.drain(), []string{"child", "on-finished"})
	})
}

func TestTreeAcrossStoresIsRefusedAtPush(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		_, err := w.start().tryPush(task("root", task("child", inQueue("other", task("leaf")))))
		is(w.T, err, errors.ErrUnsupported)
		equal(w.T, "records", w.store.keys(), nil)
	})
}

func chain(length int) adapters.Node {
	n := task("link")
	for range length - 1 {
		n = task("link", n)
	}
	return n
}

func TestGrowthPastTheLimitsBuriesTheTask(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		for limit, children := range map[string][]adapters.Node{
			"100000 tasks": slices.Repeat([]adapters.Node{task("child")}, adapters.MaxTreeSize),
			"1000 levels":  {chain(adapters.MaxTreeDepth)},
		} {
			id := p.push(task("root"))
			must(w.T, p.settle("a", done(p.take("a", "root")[0], children...)))
			if found := p.expect(id, adapters.Failed); !strings.Contains(found.Error, limit) || found.Children > 0 {
				w.Fatalf("got %d children and the error %q", found.Children, found.Error)
			}
		}
		id := p.push(task("root"))
		must(w.T, p.settle("a", done(p.take("a", "root")[0], chain(adapters.MaxTreeDepth-1))))
		p.expect(id, adapters.Success)
	})
}

func TestOnlyTreesThatAreOverExpire(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		w.history.Count = 2
		p := w.start()
		failed := p.push(task("root", task("child")))
		must(w.T, p.settle("a", bury(p.take("a", "root")[0])))
		unfinished := len(w.store.keys())

		var ids []string
		for i := range 5 {
			large := task("child")
			large.Payload = make([]byte, 5000)
			ids = append(ids, p.push(task("root", large)))
			if i == 0 {
				must(w.T, p.change(adapters.Await, ids[0]))
			}
			p.drain()
		}
		equal(w.T, "records of the awaited tree and the newest two", len(w.store.keys())-unfinished, 3*3)
		p.expect(ids[0], adapters.Finished)

		time.Sleep(1000 * 24 * time.Hour)
		p.drain()
		equal(w.T, "records", len(w.store.keys()), unfinished)
		p.expect(failed, adapters.Failed)
	})
}

func TestListsAndCountsShowWhatTheBrokerCannotKnow(t *testing.T) {
	inWorld(t, true, func(w *world) {
		p := w.start()
		p.push(task("parent"))
		p.push(task("single"))
		d := p.take("a", "parent", "single")
		must(w.T, p.settle("a", done(d[0], inQueue("b", task("child")))))
		must(w.T, p.settle("a", done(d[1])))
		equal(w.T, "finished", jobsOf(p.list(adapters.Query{Status: adapters.Finished, Limit: 10})), []string{"single"})
		equal(w.T, "success", jobsOf(p.list(adapters.Query{Status: adapters.Success, Limit: 10})), []string{"parent"})
		counts := p.stats("a")
		equal(w.T, "success and finished", []int64{counts[adapters.Success], counts[adapters.Finished]}, []int64{1, 1})
		must(w.T, p.settle("b", bury(p.take("b", "child")[0])))
		counts = p.stats("a")
		equal(w.T, "success and finished", []int64{counts[adapters.Success], counts[adapters.Finished]}, []int64{0, 1})
		equal(w.T, "a tree of one", jobsOf(p.list(adapters.Query{Tree: d[1].ID, Limit: 10})), []string{"single"})
		for _, cursor := range []string{"x", "[]", `[{"From":-1,"To":3}]`, `[{"From":3,"To":1}]`} {
			if _, err := p.a.List(w.Context(), adapters.Query{Tree: d[0].ID, Limit: 10, Cursor: cursor}); err == nil {
				w.Errorf("the cursor %s was accepted", cursor)
			}
		}
	})
}

func TestTaskWhoseRecordIsLostIsBuriedNotDropped(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		p.push(task("root", task("child")))
		w.store = newMemoryStore()
		p.take("a")
		equal(w.T, "buried", p.stats("a")[adapters.Failed], 1)
	})
}

func TestNewerRecordIsLeftAlone(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		id := p.push(task("root", task("child")))
		root := w.store.rows[adapters.Key{Part: "task/" + id, Name: "0"}]
		root.Value[0] = '2'
		p.take("a")
		if _, err := p.a.Find(w.Context(), id); err == nil || !strings.Contains(err.Error(), "upgrade") {
			w.Fatalf("got the error %v", err)
		}
		root.Value[0] = '1'
		equal(w.T, "what ran", p.drain(), []string{"root", "child"})
	})
}

func TestAJobThatFoundedATreeUnawaresDoesNotRunAgain(t *testing.T) {
	inWorld(t, true, func(w *world) {
		p := w.start()
		p.push(task("parent"))
		d := p.take("a", "parent")[0]
		w.store.used()
		p.fault = func(_ string, do func()) error { // the reply to each commit is lost
			if do(); w.store.used().commits > 0 {
				return adapters.ErrUnreachable
			}
			return nil
		}
		is(w.T, p.settle("a", done(d, task("child"))), adapters.ErrUnreachable)
		must(w.T, p.settle("a", adapters.Settle{Delivery: d, Verb: adapters.Forget}))
		equal(w.T, "the jobs that ran", w.start().drain(), []string{"child"})
	})
}
