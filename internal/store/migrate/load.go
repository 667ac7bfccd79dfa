package migrate

import (
	"context"
	"iter"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// nodes is the records of one tree, by number. A missing one is nil.
type nodes []*node

// copyTrees copies the trees that no task of a queue here has led to.
func (c *copier) copyTrees(ctx context.Context, keys []adapters.Key) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key adapters.Key) bool { return key.Name != "0" })
	records, err := c.Source.Records(ctx, keys)
	for i := 0; i < len(records) && err == nil; i++ {
		root := c.decodeNode(keys[i], records[i])
		if root != nil && !root.Ledger.Expiring {
			err = c.copyTree(ctx, root)
		}
	}
	return err
}

// load reads a root's descendants, and does to them what the tree's debts had left to do.
func (c *copier) load(ctx context.Context, root *node) (nodes, error) {
	all, last := nodes{root}, min(root.Ledger.Last, adapters.MaxTreeSize)
	for len(all) <= last {
		keys := make([]adapters.Key, min(StepSize, last+1-len(all)))
		for i := range keys {
			keys[i] = nodeKey(root.message.ID, len(all)+i)
		}
		records, err := c.Source.Records(ctx, keys)
		if err != nil {
			return nil, err
		}
		for i, record := range records {
			all = append(all, c.decodeNode(keys[i], record))
		}
	}

	// A cancellation or a deletion is in the record that it began with, which is enough.
	for _, owed := range root.Ledger.Debts {
		for n := range all.in(owed.Rest, -1) {
			switch owed.Duty {
			case "send", "replace":
				n.unsent = true
			case "retry":
				all.retry(n)
			}
		}
	}
	return all, nil
}

// in yields the nodes of some spans. It leaves out those up to a number: since a task's number
// is above its parent's, not even a damaged record can then lead in a circle.
func (all nodes) in(spans []span, above int) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for _, s := range spans {
			for number := max(s.From, above+1); number < min(s.To, len(all)); number++ {
				if all[number] != nil && !yield(all[number]) {
					return
				}
			}
		}
	}
}

func (all nodes) children(parent *node) iter.Seq[*node] {
	return all.in(parent.Children, parent.number)
}

// retry revives what has failed from a task down.
func (all nodes) retry(n *node) {
	if n.State == failed && !n.Deleted {
		n.State, n.unsent, n.DueAt, n.EndedAt, n.message.Tally = queued, true, 0, 0, adapters.Tally{}
		n.message.Delay = 0
	}
	for child := range all.children(n) {
		all.retry(child)
	}
}

// row returns a task's row as if it had no tree, and its message were in no broker.
func (n *node) row(table string) adapters.Row {
	row := adapters.Row{
		Queue: table, Message: n.message, State: adapters.StateReady, Result: n.Result, Failures: n.Failures,
		PushedAt: timeOf(n.PushedAt), DueAt: timeOf(n.DueAt), EndedAt: timeOf(n.EndedAt),
	}
	row.Tracked = false
	if n.DueAt != 0 {
		row.Delay = 0 // it has begun
	}
	switch n.State {
	case ran:
		row.State = adapters.StateRan
	case failed:
		row.State = adapters.StateBuried
	case running:
		Recover(&row, timeOf(n.LeaseEnd))
	}
	return row
}

// addTask writes a row with its payload.
func (c *copier) addTask(ctx context.Context, root string, n *node, row adapters.Row) error {
	if err := c.loadPayload(ctx, root, n, &row); err != nil {
		return err
	}
	return c.addRow(ctx, row)
}

func (c *copier) loadPayload(ctx context.Context, root string, n *node, row *adapters.Row) error {
	if n.Apart > 0 {
		records, err := c.Source.Records(ctx, []adapters.Key{payloadKey(root, n.number)})
		if err != nil {
			return err
		}
		row.Payload = records[0].Value
	} else if !n.Kept && c.isLocal(row.Queue) { // a plain task whose job added children
		old, err := c.Source.Task(ctx, row.Queue, row.ID)
		if err != nil {
			return err
		}
		if old.State != 0 {
			row.Payload, row.PushedAt, row.Failures = old.Payload, old.PushedAt, old.Failures
		}
	}
	return nil
}
