package tracking

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// grace is how long a debt is left to its payer before another takes it over.
	grace = 5 * time.Second

	// An instalment bounds the work of one exchange, however large the debt: so
	// many nodes, shared among the trees, and so many bytes for each tree.
	maxInstalment      = 500
	minInstalment      = 16
	maxInstalmentBytes = 8 << 20
)

// duty is what a debt asks for each of its nodes. The node's state when it is
// paid decides whether the broker still needs to hear, so debts need no order.
type duty string

const (
	sending    duty = "send"
	replacing  duty = "replace" // delete the broker's copy, then send
	cancelling duty = "cancel"
	deleting   duty = "delete" // descendants too
	retrying   duty = "retry"  // revive the descendants that failed
)

func (d duty) sends() bool    { return d == sending || d == replacing }
func (d duty) descends() bool { return d == deleting || d == retrying }

// debt is work that a committed change has left to do.
type debt struct {
	ID    token
	Duty  duty
	Rest  walk
	Payer token   `json:",omitzero"`
	Until instant `json:",omitzero"` // when anyone may take it over
}

// order is one thing to tell a broker.
type order struct {
	debt    token
	duty    duty
	node    *node
	message adapters.Message // if the duty sends
	err     error
}

// instalment is the part of a tree's debts that is being paid.
type instalment struct {
	orders []*order
	rest   map[token]walk // what each debt that it touches will still have
}

// reminder makes a tree with debts known to the workers of one of its queues.
type reminder struct {
	Profiles []string `json:",omitzero"` // in which tasks may yet appear
}

func (t *tree) owe(duty duty, spans ...span) {
	if len(spans) == 0 {
		return
	}
	owed := debt{ID: newToken(), Duty: duty, Payer: t.payer, Until: t.now.add(grace)}
	owed.Rest.push(spans...)
	t.root.Ledger.Debts = append(t.root.Ledger.Debts, owed)
	t.debtsChanged = true
}

// takeOver makes the tree's payer own the debts that are overdue, and those of
// an earlier payer, if one is given.
func (t *tree) takeOver(earlier token) {
	for i := range t.root.Ledger.Debts {
		if owed := &t.root.Ledger.Debts[i]; owed.Until <= t.now || earlier != 0 && owed.Payer == earlier {
			owed.Payer, owed.Until = t.payer, t.now.add(grace)
			t.debtsChanged = true
		}
	}
}

// owes tells whether the tree's payer has debts in it.
func (t *tree) owes() bool {
	return t.root != nil && slices.ContainsFunc(t.root.Ledger.Debts, func(owed debt) bool { return owed.Payer == t.payer })
}

// strikeOut drops the debts for which paid is true.
func (t *tree) strikeOut(paid func(debt) bool) {
	l := &t.root.Ledger
	if l.Debts = slices.DeleteFunc(l.Debts, paid); len(l.Debts) == 0 {
		l.Debts = nil
	}
	t.debtsChanged = true
}

// prepareInstalment does the store's half of the payer's next few duties, and
// collects orders for the broker's half. The debts stay until that is done.
func (t *tree) prepareInstalment(budget int) {
	if !t.owes() {
		return
	}
	t.instalment.rest = map[token]walk{}
	var payloads []string
	size := 0
	affordable := func() bool { return budget > 0 && size < maxInstalmentBytes }
	for i := 0; i < len(t.root.Ledger.Debts) && affordable(); i++ { // duties may add debts
		owed := t.root.Ledger.Debts[i]
		if owed.Payer != t.payer {
			continue
		}
		rest := slices.Clone(owed.Rest)
		for ; len(rest) > 0 && affordable(); budget-- {
			n := t.next(&rest, owed.Duty.descends())
			if n == nil || !t.perform(owed.Duty, n) {
				continue
			}
			t.instalment.orders = append(t.instalment.orders, &order{debt: owed.ID, duty: owed.Duty, node: n})
			if owed.Duty.sends() && n.Apart > 0 {
				payloads, size = append(payloads, payloadName(n.number)), size+n.Apart
			}
		}
		t.instalment.rest[owed.ID] = rest
	}

	t.tx.Load(payloads...)
	for _, o := range t.instalment.orders {
		if o.duty.sends() {
			o.message = t.messageOf(o.node)
			o.message.Delay = t.now.until(o.node.DueAt)
		}
	}
}

// perform does a duty to a node's record, and tells whether its broker must hear.
func (t *tree) perform(duty duty, n *node) bool {
	switch duty {
	case sending:
		if n.State == held {
			n.State, n.DueAt = queued, t.now.add(n.message.Delay)
			t.save(n)
		}
		return n.Kept && n.State == queued
	case replacing: // also when running: an earlier try may have deleted the only copy
		return n.Kept && (n.State == queued || n.State == running)
	case cancelling:
		return n.Cancelled
	case deleting:
		t.remove(n)
		return n.DueAt != 0
	default:
		if n.State == failed && !n.Deleted {
			t.revive(n)
		}
		return false
	}
}

// remind writes the tree's reminders, or deletes them once it owes nothing. Every
// queue of the tree has one, since any of them may be the only one with a worker.
func (t *tree) remind() {
	debts := t.root.Ledger.Debts
	t.enlist(t.root)
	due, sends := t.now.add(grace), false
	for _, owed := range debts {
		due, sends = min(due, owed.Until), sends || owed.Duty.sends()
	}
	for queue, profiles := range t.root.Ledger.Queues {
		w := adapters.Write{Name: reminderName(queue), Delete: true}
		if !sends {
			profiles = nil
		}
		if len(debts) > 0 {
			w = adapters.Write{Name: w.Name, Value: encode(reminder{profiles}), Index: owedIndex(queue), Due: t.now.until(due)}
		}
		t.tx.Put(w)
	}
}
