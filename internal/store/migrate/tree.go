package migrate

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// tree turns the nodes of one root into rows.
type tree struct {
	*copier
	id        string
	nodes     nodes
	forwarded []string        // the queues whose tables are outboxes
	rows      []*adapters.Row // by number; nil for a task that is gone
}

// top is a root or a follow-up, with the sums over its descendants.
type top struct {
	tasks.Place
	sums   adapters.Counters
	tables []string
	hidden bool // it is a follow-up
}

// copyTree copies all that a root's partition holds.
func (c *copier) copyTree(ctx context.Context, root *node) error {
	id, isPlain := root.message.ID, !root.message.Tracked && root.Ledger.Last == 0
	if c.copied[id] {
		return nil
	}
	all, err := c.load(ctx, root)
	if err != nil {
		return err
	}
	if isPlain {
		return c.copyPlain(ctx, root)
	}
	c.copied[id] = true

	t := &tree{copier: c, id: id, nodes: all, rows: make([]*adapters.Row, len(all))}
	if err := t.findTables(ctx); err != nil {
		return err
	}
	t.addTop(root, false, root.Deleted)
	if row := t.rows[0]; row != nil {
		row.LastNumber, row.Awaited = root.Ledger.Last, row.Awaited || root.Ledger.Awaited
		if root.Ledger.Unique.Period == 0 {
			row.Unique = root.Ledger.Unique.Key
		}
		if root.Ledger.Last == 0 {
			row.Tree = ""
		}
	}
	if root.Ledger.Tentative && !root.Deleted {
		if accepted, err := t.completePush(ctx); !accepted {
			return err
		}
	}
	return t.write(ctx)
}

func (t *tree) findTables(ctx context.Context) error {
	samples := map[string]*node{} // the task of each queue that most likely still has its message
	var queues []string
	for n := range t.nodes.in([]span{{0, len(t.nodes)}}, -1) {
		sample := samples[n.Queue]
		if sample == nil {
			queues = append(queues, n.Queue)
		}
		if sample == nil || n.State == queued && !n.unsent || n.State == running {
			samples[n.Queue] = n
		}
	}
	for _, queue := range queues {
		table, err := t.tableOf(ctx, queue, samples[queue])
		if err != nil {
			return err
		}
		if isOutbox(queue, table) {
			t.forwarded = append(t.forwarded, queue)
		}
	}
	return nil
}

// completePush ends a unique push that had stopped half-way, as an old worker would have.
func (t *tree) completePush(ctx context.Context) (accepted bool, err error) {
	root := t.nodes[0]
	own, taken, err := t.keyOfTentative(ctx, root)
	if err != nil || own || taken {
		return own, err
	}
	row := *t.rows[0]
	row.Unique, row.UniqueFor = root.Ledger.Unique.Key, root.Ledger.Unique.Period
	if err := t.loadPayload(ctx, t.id, root, &row); err != nil {
		return false, err
	}
	err = t.insertNow(ctx, row)
	if errors.Is(err, adapters.ErrDuplicate) {
		return false, nil
	}
	return err == nil, err
}

func (t *tree) placeOf(n *node) tasks.Place { return tasks.NewPlace(t.tables[n.Queue], t.id, n.number) }

// addTop makes the rows of a root or a follow-up, and of all below it. It returns nil if that is gone.
func (t *tree) addTop(n *node, isFollowUp, gone bool) *adapters.Row {
	own := &top{Place: t.placeOf(n), hidden: isFollowUp}
	row := t.add(n, own, n.State == dormant, gone)
	if row != nil {
		tasks.CloseTop(row, own.sums, own.tables)
	}
	return row
}

// add makes the rows of a task, its descendants and their follow-ups. Below a task that is
// gone, only the follow-ups that were called for remain.
func (t *tree) add(n *node, top *top, waits, gone bool) *adapters.Row {
	row := n.row(t.tables[n.Queue])
	row.Tree, row.Open = tasks.Position(n.Depth, n.Queue, t.forwarded), n.Unfinished
	if waits {
		row.Waits = 1
	}
	switch {
	case row.State != adapters.StateReady:
	case waits && top.hidden:
		row.State = adapters.StateDormant
	case !waits && t.isAtBroker(n):
		row.State, row.Tally = adapters.StateForwarded, n.message.Tally
		if isOutbox(n.Queue, row.Queue) {
			// Its mirror record has the due time. A row that is due after that record's push counts as retried.
			row.DueAt = row.PushedAt
		}
	}

	t.addChildren(n, &row, top, gone)
	for i, number := range []int{n.OnFinished, n.OnFailed} {
		for followUp := range t.nodes.in([]span{{number, number + 1}}, n.number) {
			t.addFollowUp(followUp, &row, top, i == 1, gone)
		}
	}
	if gone {
		return nil
	}
	if row.State != adapters.StateBuried && row.Failed == 0 && row.Open > 0 {
		row.EndedAt = timeOf(0) // a retry has reopened it
	}
	t.rows[n.number] = &row
	return &row
}

// isAtBroker tells whether another broker will deliver the task.
func (t *tree) isAtBroker(n *node) bool {
	return (n.State == queued || n.State == running) && !n.unsent && !t.isLocal(t.tables[n.Queue])
}

func (t *tree) addChildren(n *node, row *adapters.Row, top *top, gone bool) {
	up := t.placeOf(n).FromChild(top.Place)
	for child := range t.nodes.children(n) {
		table := t.tables[child.Queue]
		if !slices.Contains(top.tables, table) {
			top.tables = append(top.tables, table)
		}
		top.sums.Size++
		if child.State == ran {
			top.sums.Runs++
			top.sums.Bytes += int64(len(child.message.Payload) + child.Apart + len(child.Result))
		}

		own := t.add(child, top, n.State != ran, gone || child.Deleted)
		switch {
		case own == nil && !child.hasFinished():
			row.Failed, row.Cause = row.Failed+1, adapters.Cause{ID: child.message.ID}
		case own != nil && own.Status() == adapters.Failed:
			row.Failed, row.Cause = row.Failed+1, causeOf(own)
		}
		if own != nil {
			own.Member, own.Links = true, slices.Concat(up, own.Links)
		}
	}
	t.failLostChildren(n, row)
	for _, children := range n.Children {
		row.Links = append(row.Links, t.linksTo(children, n)...)
	}
}

// failLostChildren counts as failed the unfinished children whose records are damaged,
// since their parent would wait for them for ever.
func (t *tree) failLostChildren(n *node, row *adapters.Row) {
	lost := n.Unfinished
	for child := range t.nodes.children(n) {
		if !child.hasFinished() {
			lost--
		}
	}
	for _, s := range n.Children {
		for number := max(s.From, n.number+1); number < min(s.To, len(t.nodes)) && lost > 0; number++ {
			if t.nodes[number] == nil {
				lost--
				row.Failed++
				row.Cause = adapters.Cause{ID: t.id + "." + strconv.Itoa(number), Error: "its record was damaged"}
			}
		}
	}
}

// linksTo returns a parent's links to a span of its children. Where their tables alternate
// very often, it has one for each table: signals for the numbers that are not there are dropped.
func (t *tree) linksTo(children span, parent *node) (links []adapters.Link) {
	var byTable []adapters.Link
	for child := range t.nodes.in([]span{children}, parent.number) {
		link := t.placeOf(child).FromParent()
		if last := len(links) - 1; last >= 0 && links[last].Queue == link.Queue {
			links[last].Last = child.number
		} else {
			links = append(links, link)
		}
		if i := slices.IndexFunc(byTable, func(l adapters.Link) bool { return l.Queue == link.Queue }); i >= 0 {
			byTable[i].Last = child.number
		} else {
			byTable = append(byTable, link)
		}
	}
	if len(links) > tasks.MaxSpans {
		return byTable
	}
	return links
}

func causeOf(row *adapters.Row) adapters.Cause {
	if row.State != adapters.StateBuried {
		return row.Cause
	}
	return adapters.Cause{ID: row.ID, Error: strings.ToValidUTF8(row.Error[:min(len(row.Error), adapters.MaxCause)], "")}
}

func (t *tree) addFollowUp(n *node, followed *adapters.Row, top *top, onFailed, followedIsGone bool) {
	needless := n.State == dormant && (followedIsGone || followed.Status() == adapters.Finished)
	row := t.addTop(n, true, n.Deleted || needless)
	if row == nil {
		return
	}
	followed.Links = append(followed.Links, t.placeOf(n).FromFollowed(onFailed))
	row.Links = append(row.Links, top.FromFollowUp())
	if row.Status() != adapters.Finished || row.Holds > 0 {
		top.sums.Holds++
	}
}

// write adds the rows, and the records that messages at other brokers need.
func (t *tree) write(ctx context.Context) (err error) {
	for n := range t.nodes.in([]span{{0, len(t.nodes)}}, -1) {
		row, table := t.rows[n.number], t.tables[n.Queue]
		switch {
		case t.isLocal(table):
		case row == nil && n.DueAt != 0 && !n.Stopped:
			err = t.mirror(ctx, n, mirror.Deleted)
		case row == nil:
		case !n.message.Tracked:
			err = t.mirror(ctx, n, mirror.Moved)
		case row.State == adapters.StateForwarded && n.State == running:
			err = t.mirror(ctx, n, mirror.Running)
		case row.State == adapters.StateForwarded:
			err = t.mirror(ctx, n, mirror.Queued)
		}
		if row != nil && err == nil {
			err = t.addTask(ctx, t.id, n, *row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
