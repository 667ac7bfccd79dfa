package tasks

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/dag"
)

// Rows returns the rows of a pushed message: its own first, and each task before its descendants.
func (d *Driver) Rows(m *adapters.Message) ([]adapters.Row, error) { return d.appendRows(nil, m) }

func (d *Driver) appendRows(rows []adapters.Row, m *adapters.Message) ([]adapters.Row, error) {
	rows = append(rows, adapters.Row{Queue: d.config.Table, Message: *m, State: adapters.StateReady, GroupKey: d.groupKey(m)})
	plan := m.Plan
	if plan == nil {
		return rows, nil
	}
	rows[0].Plan, rows[0].Unique, rows[0].UniqueFor = nil, plan.Unique, plan.UniqueFor
	debounce(&rows[0], plan)
	rows[0].NoJob = m.Job == adapters.GraphJob
	if err := checkPayload(m.Payload); err != nil || !plan.IsTree() && !rows[0].NoJob {
		return rows, err
	}

	b, err := d.newBuilder(plan, position{queue: d.config.Queue})
	if err != nil {
		return nil, err
	}
	root := rows[0]
	root.Tree = b.root.String()
	b.prefix, b.rows = m.ID, append(make([]adapters.Row, 0, 1+b.size), adapters.Row{})
	top := &subtree{address: addressOf(&root)}
	b.addPlan(&root, plan, top.address, top, 0)
	top.close(&root)
	root.LastNumber = b.last
	b.rows[0] = root
	if root.NoJob {
		return withRootRun(b.rows), nil
	}
	return b.rows, nil
}

// builder turns the plan of one task into rows.
type builder struct {
	root   position // of that task
	queues map[string]Sibling
	size   int // how many tasks the plan names
	depth  int // how many levels they span

	graphs       map[*adapters.Node]dag.Graph // by the first of some siblings, if any of them waits for another
	dependencies int

	prefix string
	last   int // the highest number in use
	rows   []adapters.Row

	reserved map[address]address // where the OnEnded of a task is to be, if it has got its number early
}

// subtree is what a top is to know of the rows that are added below it.
type subtree struct {
	address
	adapters.Counters
	tables []string
	hidden bool // it belongs to a follow-up, and so may never run
}

// newBuilder checks a plan, and finds its queues.
func (d *Driver) newBuilder(plan *adapters.Plan, root position) (*builder, error) {
	b := &builder{root: root, queues: map[string]Sibling{}, graphs: map[*adapters.Node]dag.Graph{}, reserved: map[address]address{}}
	b.root.forwarded = slices.Clone(root.forwarded)
	if err := b.reach(d, root.queue); err != nil {
		return nil, err
	}
	if err := b.resolveNames(plan); err != nil {
		return nil, err
	}
	for task, level := range planned(plan) {
		b.size, b.depth = b.size+1, max(b.depth, level)
		if err := cmp.Or(b.reach(d, task.Queue), checkPayload(task.Payload), b.resolveNames(task.Plan)); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *builder) reach(d *Driver, queue string) error {
	if _, known := b.queues[queue]; known {
		return nil
	}
	sibling, err := d.config.Sibling(queue)
	if err != nil {
		return fmt.Errorf("a tree cannot reach from queue %q into %q: %w", d.config.Queue, queue, err)
	}
	b.queues[queue] = sibling
	if sibling.Forwarded && !slices.Contains(b.root.forwarded, queue) {
		b.root.forwarded = append(b.root.forwarded, queue)
	}
	return nil
}

// addPlan adds the rows of what a task's plan names, and links the task's row to them.
func (b *builder) addPlan(row *adapters.Row, plan *adapters.Plan, self address, top *subtree, depth int) {
	if plan == nil {
		return
	}
	row.Open += len(plan.Children)
	watching := plan.OnEnded != nil || isWatched(row)
	row.Links = append(slices.Clip(row.Links), b.addChildren(plan.Children, self, watching, top, depth+1)...)
	calls := [...]signals{toOnFinished(), toOnFailed(), toOnEnded()}
	for i, task := range plan.FollowUps() {
		if task == nil {
			continue
		}
		followUp, reserved := b.reserved[self]
		if !reserved || calls[i] != toOnEnded() {
			followUp = b.newAddress(task)
		}
		b.addFollowUp(task, followUp, self, top, depth+1)
		row.Links = append(row.Links, followUp.link(calls[i]))
	}
}

// addChildren gives children consecutive numbers, and returns their parent's links to them.
// A parent is watching if it needs to know which of them are stuck.
func (b *builder) addChildren(children []adapters.Node, parent address, watching bool, top *subtree, depth int) []adapters.Link {
	if len(children) == 0 {
		return nil
	}
	family := b.number(children)
	links := appendLinks(nil, b.reserveOnEnded(family), toOnEndedOfDependents())
	up, onward := upward(parent, top.address, watching), toDependents()
	if watching || len(links) > 0 {
		onward = toWatchingDependents()
	}
	top.Size += len(children)

	var previous *adapters.Node
	var place string
	for _, i := range family.order {
		child, self := &children[i], family.addresses[i]
		dependencies, down := family.Dependencies(i), toChildren()
		if len(dependencies) > 0 {
			down = toWaitingChildren()
		}
		if previous == nil || previous.Queue != child.Queue || links[len(links)-1].On != down {
			links, place = append(links, self.link(down)), b.positionAt(depth, child)
			top.include(self.table)
		}
		links[len(links)-1].Last, previous = self.number, child

		row, at := b.newRow(child, self, top.hidden)
		row.Tree, row.Member = withDependencies(place, family.spans(dependencies)), true
		row.Waits = max(len(dependencies), 1)
		row.Links = appendLinks(up, family.spans(family.Dependents(i)), onward)
		b.addPlan(&row, child.Plan, self, top, depth)
		b.rows[at] = row
	}
	return links
}

func (b *builder) positionAt(depth int, task *adapters.Node) string {
	return position{depth: depth, queue: task.Queue, forwarded: b.root.forwarded}.String()
}

// newAddress gives a task the next number.
func (b *builder) newAddress(task *adapters.Node) address {
	b.last++
	return address{b.queues[task.Queue].Table, b.prefix, b.last}
}

func (b *builder) addFollowUp(task *adapters.Node, self, followed address, followedTop *subtree, depth int) {
	followedTop.Holds++
	row, at := b.newRow(task, self, true)
	row.Tree, row.Follows = b.positionAt(depth, task), followed.id()
	row.Links = []adapters.Link{followedTop.link(toFollowedTop())}
	top := &subtree{address: self, hidden: true}
	b.addPlan(&row, task.Plan, self, top, depth)
	top.close(&row)
	b.rows[at] = row
}

// newRow returns the row of a task that waits for one other, and keeps a place for it.
func (b *builder) newRow(task *adapters.Node, self address, hidden bool) (row adapters.Row, at int) {
	row = adapters.Row{Queue: self.table, Message: task.Message, State: adapters.StateBlocked, Waits: 1, DueAt: task.NotBefore}
	row.ID, row.Plan, row.NoJob = self.id(), nil, task.Job == adapters.GraphJob
	if !b.queues[task.Queue].Capabilities.Ordered {
		row.GroupKey = task.Group
	}
	if !task.NotBefore.IsZero() {
		row.Delay = 0
	}
	if hidden {
		row.State = adapters.StateDormant
	}
	b.rows = append(b.rows, adapters.Row{})
	return row, len(b.rows) - 1
}

func (s *subtree) include(table string) {
	if !slices.Contains(s.tables, table) {
		s.tables = append(s.tables, table)
	}
}

// close gives a top its counters.
func (s *subtree) close(top *adapters.Row) {
	top.Add(s.Counters)
	top.Links = append(top.Links, s.newTables(top)...)
}

// newTables returns a link without signals for each table of the subtree that the top's
// links do not name, so that its running descendants can be found.
func (s *subtree) newTables(top *adapters.Row) (links []adapters.Link) {
	for _, table := range s.tables {
		if !slices.ContainsFunc(top.Links, func(l adapters.Link) bool { return l.Queue == table }) {
			links = append(links, adapters.Link{Queue: table})
		}
	}
	return links
}

// checkPayload refuses what only an offloading queue gets this far, and no store takes.
func checkPayload(payload []byte) error {
	if len(payload) > adapters.MaxPayload {
		return fmt.Errorf("a task that is unique, debounced or in a tree is kept in the store, whatever its queue offloads: %w",
			&adapters.TooLargeError{Size: len(payload), Limit: adapters.MaxPayload, Offloaded: true})
	}
	return nil
}

// planned yields every task that a plan names, and how many levels down it is.
func planned(plan *adapters.Plan) iter.Seq2[*adapters.Node, int] {
	return func(yield func(*adapters.Node, int) bool) { visitPlan(plan, 1, yield) }
}

func visitPlan(plan *adapters.Plan, level int, yield func(*adapters.Node, int) bool) bool {
	if plan == nil {
		return true
	}
	visit := func(task *adapters.Node) bool {
		return task == nil || yield(task, level) && visitPlan(task.Plan, level+1, yield)
	}
	for i := range plan.Children {
		if !visit(&plan.Children[i]) {
			return false
		}
	}
	return visit(plan.OnFinished) && visit(plan.OnFailed) && visit(plan.OnEnded)
}
