package tracking

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/txn"
)

// token tells one holder of a lease or a debt from every other. It is not zero.
type token uint64

func newToken() token { return token(rand.Uint64() | 1) }

// tree is one partition as a transaction sees it.
type tree struct {
	driver *Driver
	tx     *txn.Tx
	id     string
	now    instant
	root   *node // nil if there is no such tree
	nodes  map[int]*node
	dirty  []*node

	payer        token // owns the debts that arise
	debtsChanged bool
	instalment   instalment
	ended        bool // it came to be over in this transaction
}

// step does something to the task that refs[i] names. It may run again, on a
// fresh tree. An error refuses that task alone, and must come before any change.
type step func(t *tree, i int) error

// update takes a step for each ref, in one transaction for each tree, and
// returns the trees that were committed. The payer also prepares to pay up to
// about budget of what it owes in them.
func (d *Driver) update(ctx context.Context, refs []ref, payer token, budget int, do step) ([]*tree, []error) {
	groups := groupBy(len(refs), func(i int) string { return refs[i].root })
	refusals := make([]error, len(refs))
	trees := make([]*tree, len(groups))
	jobs := make([]txn.Job, len(groups))
	for g, group := range groups {
		t := &tree{driver: d, id: refs[group[0]].root, payer: payer}
		trees[g], jobs[g] = t, t.job(namesOf(refs, group), func() {
			for _, i := range group {
				refusals[i] = do(t, i)
			}
			if budget > 0 {
				t.prepareInstalment(max(budget/len(groups), minInstalment))
			}
		})
	}

	failures := txn.Run(ctx, d.config.Store, jobs...)
	var committed []*tree
	var errs []error
	for g, group := range groups {
		failure := batch.At(failures, g)
		for _, i := range group {
			errs = batch.Set(errs, len(refs), i, cmp.Or(failure, refusals[i]))
		}
		if failure == nil {
			committed = append(committed, trees[g])
		}
	}
	d.chores.noteEnded(committed, d.config.History.Count)
	return committed, errs
}

// job returns a transaction that reads the tree afresh for each attempt at work.
func (t *tree) job(reads []string, work func()) txn.Job {
	blank, c := *t, contender{token: newToken()}
	return txn.Job{Part: treePart(t.id), Reads: reads, Do: func(tx *txn.Tx) error {
		*t = blank
		t.tx, t.now, t.nodes = tx, instantOf(tx.Now), map[int]*node{}
		t.root = t.node(0)
		if c.booksTurn(t) {
			tx.Repeat()
		} else {
			work()
			tx.Fail(c.yield(t))
		}
		t.flush()
		return nil
	}}
}

// each is update for steps that incur no debt.
func (d *Driver) each(ctx context.Context, refs []ref, do step) []error {
	_, errs := d.update(ctx, refs, 0, 0, do)
	return errs
}

// groupBy returns the numbers below n, grouped by key, in the order of first use.
func groupBy(n int, key func(int) string) (groups [][]int) {
	position := map[string]int{}
	for i := range n {
		g, ok := position[key(i)]
		if !ok {
			g, position[key(i)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[g] = append(groups[g], i)
	}
	return groups
}

// namesOf lists the records to read ahead. The root comes first, so that nothing
// read is older than the version that guards it.
func namesOf(refs []ref, group []int) []string {
	names := []string{nodeName(0)}
	for _, i := range group {
		names = append(names, nodeName(refs[i].number))
		for _, number := range refs[i].nearby {
			names = append(names, nodeName(number))
		}
	}
	return names
}

// node returns the node of that number, or nil.
func (t *tree) node(number int) *node {
	n, ok := t.nodes[number]
	if ok {
		return n
	}
	if record := t.tx.Get(nodeName(number)); len(record) > 0 {
		var err error
		n, err = decodeNode(record, number)
		t.tx.Fail(err)
	}
	t.nodes[number] = n
	return n
}

// task returns a node that belongs to the tree as it is now, or nil.
func (t *tree) task(number int) *node {
	if t.root == nil || number > t.root.Ledger.Last {
		return nil
	}
	return t.node(number)
}

// preload reads these nodes in one go, unless the first of them is at hand.
func (t *tree) preload(numbers []int) {
	if _, ok := t.nodes[numbers[0]]; ok || t.tx.Has(nodeName(numbers[0])) {
		return
	}
	names := make([]string, len(numbers))
	for i, number := range numbers {
		names[i] = nodeName(number)
	}
	t.tx.Load(names...)
}

// parent returns nil for a top.
func (t *tree) parent(n *node) *node {
	if n.isTop() {
		return nil
	}
	t.preload(n.Up)
	return t.node(n.Up[0])
}

// add makes a new node part of the tree.
func (t *tree) add(n *node) {
	t.nodes[n.number] = n
	if n.number == 0 {
		t.root = n
	}
	t.save(n)
}

func (t *tree) save(n *node) {
	if !n.dirty {
		n.dirty = true
		t.dirty = append(t.dirty, n)
	}
}

// erase deletes the root, which must be all that is left.
func (t *tree) erase() {
	t.tx.Put(adapters.Write{Name: nodeName(0), Delete: true})
	if t.root.Apart > 0 {
		t.tx.Put(adapters.Write{Name: payloadName(0), Delete: true})
	}
	t.root, t.nodes[0], t.dirty = nil, nil, nil
}

// keep stores a payload, so that the task can be sent from the store.
func (t *tree) keep(n *node, payload []byte) {
	n.Kept, n.message.Payload = true, payload
	if len(payload) > maxInline {
		n.Apart, n.message.Payload = len(payload), nil
		t.root.Ledger.Payloads = true
		t.tx.Put(adapters.Write{Name: payloadName(n.number), Value: payload})
	}
}

// messageOf returns a node's message with its payload, if the store has that.
func (t *tree) messageOf(n *node) adapters.Message {
	m := n.message
	if n.Apart > 0 {
		m.Payload = t.tx.Get(payloadName(n.number))
	}
	return m
}

// flush hands the changes to the transaction.
func (t *tree) flush() {
	if t.root == nil {
		return
	}
	if t.debtsChanged {
		t.save(t.root)
		t.remind()
	}
	if t.root.dirty && t.root.isOver() && t.root.Ledger.ExpiresAt == 0 {
		t.root.Ledger.ExpiresAt = t.now.add(t.driver.retention())
		t.ended = !t.root.isPlain()
	}
	for _, n := range t.dirty {
		t.tx.Put(n.write(t.now, t.driver.config.Queue))
	}
}
