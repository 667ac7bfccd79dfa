package tracking_test

import (
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

func unique(period time.Duration, children ...adapters.Node) adapters.Node {
	n := task("unique")
	n.Plan = &adapters.Plan{Unique: "key", UniqueFor: period, Children: children}
	return n
}

func heldBy(t testing.TB, err error, id string) {
	t.Helper()
	if duplicate, ok := errors.AsType[*adapters.DuplicateError](err); !ok || duplicate.ID != id || duplicate.Key != "key" {
		t.Fatalf("got the error %v, want a duplicate of %s", err, id)
	}
}

func (p *process) expectHolder(n adapters.Node, id string) {
	p.Helper()
	_, err := p.tryPush(n)
	heldBy(p.T, err, id)
}

func TestKeyIsFreeHoweverItsTaskEnds(t *testing.T) {
	endings := map[string]func(p *process, id string){
		"success": func(p *process, _ string) { p.run("a", "unique") },
		"burial":  func(p *process, _ string) { must(p.T, p.settle("a", bury(p.take("a", "unique")[0]))) },
		"cancel":  func(p *process, id string) { must(p.T, p.change(adapters.Cancel, id)) },
		"delete":  func(p *process, id string) { must(p.T, p.change(adapters.Delete, id)) },
		"purge":   func(p *process, _ string) { must(p.T, p.a.Purge(p.Context())) },
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			onBothBrokers(t, func(w *world) {
				p := w.start()
				first := p.push(unique(0))
				p.expectHolder(unique(0), first)
				p.push(inQueue("b", unique(0)))
				end(p, first)
				second := p.push(unique(0))
				p.expectHolder(unique(0), second)
				equal(w.T, "the task delivered", p.take("a", "unique")[0].ID, second)
			})
		})
	}
}

func TestKeyIsFreeAfterAFailedPush(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		for _, period := range []time.Duration{0, time.Second} {
			for _, failure := range []error{errors.New("refused"), adapters.ErrNotSent, errDown} {
				p.fault = func(call string, do func()) error {
					if call != "send a" || errors.Is(failure, errDown) { // then only the reply is lost
						do()
					}
					return map[string]error{"send a": failure}[call]
				}
				_, err := p.tryPush(unique(period))
				is(w.T, err, failure)
				p.fault = nil
				p.push(unique(period))
				equal(w.T, "what ran", p.drain(), []string{"unique"})
			}
		}
		time.Sleep(w.history.Age)
		p.drain()
		equal(w.T, "records", w.store.keys(), nil)
	})
}

func TestPushCanBeRepeatedUnderItsID(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		n := unique(0, task("child"))
		n.ID = "repeated"
		p.fault = func(call string, do func()) error { do(); return map[string]error{"send a": errDown}[call] }
		_, err := p.tryPush(n)
		is(w.T, err, errDown)
		p.fault = nil
		p.take("a")
		p.push(n)
		p.push(n)
		equal(w.T, "what ran", p.drain(), []string{"unique", "child"})
		p.push(n)
		equal(w.T, "what ran again", p.drain(), nil)
	})
}

func TestPeriodHoldsTheKeyWhateverBecomesOfTheTask(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		w.history = adapters.History{}
		p := w.start()
		first := p.push(unique(time.Hour))
		p.drain()
		p.expectHolder(unique(time.Hour), first)
		time.Sleep(time.Hour)
		p.push(unique(time.Hour))
	})
}

func TestTreeHoldsItsKeyUntilItEndsAndARetryTakesItAgain(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		first := p.push(unique(0, task("child")))
		p.run("a", "unique")
		p.expectHolder(unique(0), first)
		must(w.T, p.settle("a", bury(p.take("a", "child")[0])))

		second := p.push(unique(0))
		heldBy(w.T, p.change(adapters.Retry, first+".1"), second)
		p.run("a", "unique")
		must(w.T, p.change(adapters.Retry, first))
		p.expectHolder(unique(0), first)
		p.run("a", "child")
		p.push(unique(0))
	})
}

func TestOneBatchWithTheSameKeyTwice(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		messages := []adapters.Message{unique(0).Message, task("plain").Message, unique(0).Message}
		messages[0].ID, messages[1].ID, messages[2].ID = "first", "second", "third"
		errs := p.a.Send(w.Context(), messages)
		must(w.T, batch.First(errs[:2]))
		heldBy(w.T, errs[2], "first")
		equal(w.T, "what ran", p.drain(), []string{"unique", "plain"})
	})
}

// A rival's push happens whole at one step of the first, which crashes at another.
func TestRacingAndCrashingPushesYieldOneTask(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		const steps = 12
		for rivalAt := range steps {
			for crashAt := rivalAt; crashAt <= steps; crashAt++ {
				victim, rival := w.start(), w.start()
				step, raced := 0, false
				race := func() {
					if _, err := rival.tryPush(unique(time.Hour)); !errors.Is(err, adapters.ErrDuplicate) {
						must(w.T, err)
					}
					raced = true
				}
				victim.fault = func(_ string, do func()) error {
					if step++; step-1 == rivalAt {
						race()
					}
					if step > crashAt {
						return errDown
					}
					do()
					return nil
				}
				_, _ = victim.tryPush(unique(time.Hour))
				if !raced {
					race()
				}
				if ran := rival.drain(); len(ran) != 1 {
					w.Fatalf("%d tasks ran with a rival at step %d and a crash at step %d", len(ran), rivalAt, crashAt)
				}
				time.Sleep(time.Hour)
			}
		}
	})
}

func TestPushCannotSlipPastARetry(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		for at := range 12 {
			person, pusher := w.start(), w.start()
			id := person.push(unique(0))
			must(w.T, person.settle("a", bury(person.take("a", "unique")[0])))
			person.fault = func(_ string, do func()) error {
				if at--; at == -1 {
					_, _ = pusher.tryPush(unique(0))
				}
				do()
				return nil
			}
			_ = person.change(adapters.Retry, id)
			equal(w.T, "what ran", pusher.drain(), []string{"unique"})
		}
	})
}
