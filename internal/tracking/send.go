package tracking

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// afterSend bounds what a push still does once the broker has answered. It goes
// on even if the caller's time is up, or a failed push would keep its key.
const afterSend = 3 * time.Second

// Send implements [adapters.Driver].
func (d *Driver) Send(ctx context.Context, messages []adapters.Message) []error {
	if !slices.ContainsFunc(messages, func(m adapters.Message) bool { return m.Plan != nil }) {
		return d.sendPlain(ctx, messages)
	}
	p := &push{driver: d, messages: messages, payer: newToken(), replanted: map[string]bool{}}
	p.stage(ctx, hasPlan, p.check)
	p.stage(ctx, hasKey, p.checkKeys) // most duplicates end here, having written nothing
	started := p.remaining(hasPlan)
	p.stage(ctx, hasPlan, p.plant)
	started = slices.DeleteFunc(started, func(i int) bool { return errors.Is(batch.At(p.errs, i), adapters.ErrNotSent) })
	p.stage(ctx, hasKey, p.takeKeys)
	p.stage(ctx, hasKey, p.confirm)
	p.stage(ctx, func(m *adapters.Message) bool { return p.replanted[m.ID] && d.broker.Records }, p.clear)
	p.stage(ctx, func(*adapters.Message) bool { return true }, p.send)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterSend)
	defer cancel()
	p.conclude(ctx, started)
	return batch.Part(p.errs, 0, len(messages))
}

// push takes a batch of messages through the stages of a push. A message that
// fails in one is left out of the next.
type push struct {
	driver   *Driver
	messages []adapters.Message
	payer    token
	errs     []error

	// replanted has the ids whose earlier push was withdrawn. A broker with
	// records would take them for repeats of copies that were turned away.
	replanted map[string]bool
}

func hasPlan(m *adapters.Message) bool { return m.Plan != nil }
func hasKey(m *adapters.Message) bool  { return m.Plan != nil && m.Plan.Unique != "" }

func (p *push) remaining(applies func(*adapters.Message) bool) (positions []int) {
	for i := range p.messages {
		if batch.At(p.errs, i) == nil && applies(&p.messages[i]) {
			positions = append(positions, i)
		}
	}
	return positions
}

func (p *push) stage(ctx context.Context, applies func(*adapters.Message) bool, run func(context.Context, []adapters.Message) []error) {
	if positions := p.remaining(applies); len(positions) > 0 {
		for i, err := range run(ctx, pick(p.messages, positions)) {
			p.errs = batch.Set(p.errs, len(p.messages), positions[i], err)
		}
	}
}

func (p *push) check(_ context.Context, messages []adapters.Message) (errs []error) {
	reached := map[string]bool{}
	for i, m := range messages {
		err := checkPayload(m.Payload)
		for task := range planned(m.Plan) {
			if err == nil && !reached[task.Queue] {
				_, err = p.driver.driverOf(task.Queue)
				reached[task.Queue] = err == nil
			}
			if err == nil {
				err = checkPayload(task.Payload)
			}
		}
		errs = batch.Set(errs, len(messages), i, err)
	}
	return errs
}

func (p *push) checkKeys(ctx context.Context, messages []adapters.Message) []error {
	return p.driver.checkKeys(ctx, p.claims(messages))
}

func (p *push) takeKeys(ctx context.Context, messages []adapters.Message) []error {
	return p.driver.takeKeys(ctx, p.claims(messages))
}

func (p *push) claims(messages []adapters.Message) []keyClaim {
	claims := make([]keyClaim, len(messages))
	for i, m := range messages {
		claims[i] = keyClaim{p.driver.config.Queue, m.ID, uniqueKey{Key: m.Plan.Unique, Period: m.Plan.UniqueFor}}
	}
	return claims
}

func (p *push) plant(ctx context.Context, messages []adapters.Message) []error {
	return p.update(ctx, messages, func(t *tree, i int) error {
		switch {
		case t.root == nil:
			t.plant(messages[i], sending)
		case t.root.Ledger.Withdrawn:
			t.plant(messages[i], replacing)
			p.replanted[t.id] = true
		}
		return nil
	})
}

func (p *push) confirm(ctx context.Context, messages []adapters.Message) []error {
	return p.update(ctx, messages, func(t *tree, _ int) error {
		if t.root == nil || t.root.Ledger.Withdrawn {
			return fmt.Errorf("%w: the push took so long that a worker gave its unique key to another task", adapters.ErrNotSent)
		}
		t.root.Ledger.Tentative = false
		t.save(t.root)
		return nil
	})
}

func (p *push) clear(ctx context.Context, messages []adapters.Message) []error {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	return p.driver.changeCopies(ctx, adapters.Delete, ids)
}

func (p *push) send(ctx context.Context, messages []adapters.Message) []error {
	for i := range messages {
		if m := &messages[i]; m.Plan != nil {
			m.Plan, m.Tracked = nil, true
		}
	}
	return p.driver.sendPlain(ctx, messages)
}

// conclude strikes out the debts of the roots that were sent, and withdraws the
// others. One that a worker has taken was sent, whatever the broker answered.
func (p *push) conclude(ctx context.Context, positions []int) {
	arrived := make([]bool, len(positions))
	failures := p.update(ctx, pick(p.messages, positions), func(t *tree, i int) error {
		arrived[i] = false
		switch {
		case t.root == nil:
		case batch.At(p.errs, positions[i]) == nil:
			t.strikeOut(func(owed debt) bool { return owed.Payer == p.payer })
		case t.root.Holder == p.payer:
			t.withdraw()
		default:
			arrived[i] = !t.root.Ledger.Tentative && !t.root.Ledger.Withdrawn
		}
		return nil
	})
	for i, position := range positions {
		err, failure := batch.At(p.errs, position), batch.At(failures, i)
		switch {
		case err == nil || errors.Is(err, adapters.ErrDuplicate):
		case failure != nil:
			// Not wrapped, since neither a refusal nor "nothing was sent" is sure now.
			p.errs[position] = fmt.Errorf("%w: the task may yet run, as the store cannot be told that its push failed: %s", adapters.ErrUnreachable, err.Error())
		case arrived[i]:
			p.errs[position] = nil
		}
	}
}

func (p *push) update(ctx context.Context, messages []adapters.Message, do step) []error {
	refs := make([]ref, len(messages))
	for i, m := range messages {
		refs[i].root = m.ID
	}
	_, errs := p.driver.update(ctx, refs, p.payer, 0, do)
	return errs
}
