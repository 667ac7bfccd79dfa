package slmq

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/rs/xid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/prepared"
)

// Prepare returns what pushing the task would send, without an id. Package schedules keeps
// tasks in that form. It fails as [Queue.Check] does, and emits no event.
func (q Queue) Prepare(task Task) (adapters.Node, error) {
	r, m, err := (&composer{pusher: q.pusher}).root(task, q.name)
	if err != nil {
		return adapters.Node{}, err
	}
	m.ID = ""
	return adapters.Node{Queue: r.name, Message: m, NotBefore: resolve(task.defaults, task.options).at}, nil
}

// preparedRoot is root for a task that is a message already.
func (c *composer) preparedRoot(task prepared.Task, options []Option, queue string) (*route, adapters.Message, error) {
	s := resolve(options)
	s.queue = cmp.Or(s.queue, queue)
	if !reflect.DeepEqual(s, &settings{queue: task.Queue}) {
		err := adapters.Unsupported("the task of a stored schedule takes no other options or queue; make it anew")
		return nil, task.Message, pushError(task.Job, queue, err)
	}
	node := adapters.Node(task)
	node.ID, c.inherited = cmp.Or(node.ID, xid.New().String()), inheritable(node.Metadata)
	r, err := c.refresh(&node)
	if err != nil {
		return nil, node.Message, pushError(task.Job, queue, err)
	}
	return r, node.Message, nil
}

// refresh checks a prepared tree against its queues as they are now, and emits its Push events.
// It copies whatever it changes, and returns the route of the tree's root.
func (c *composer) refresh(node *adapters.Node) (*route, error) {
	r, err := c.pusher.route(node.Queue)
	if err != nil {
		return nil, err
	}
	node.Metadata = inherit(maps.Clone(node.Metadata), c.inherited)
	if err := c.emitPush(r, &node.Message); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkMetadata(node.Metadata), r.honours(&settings{}, &node.Message)); err != nil {
		return nil, err
	}
	if node.Plan == nil {
		return r, nil
	}

	plan := *node.Plan
	node.Plan, plan.Children = &plan, slices.Clone(plan.Children)
	for i := range plan.Children {
		if _, err := c.refresh(&plan.Children[i]); err != nil {
			return nil, err
		}
	}
	for _, followUp := range []**adapters.Node{&plan.OnFinished, &plan.OnFailed, &plan.OnEnded} {
		if *followUp == nil {
			continue
		}
		*followUp = new(**followUp)
		if _, err := c.refresh(*followUp); err != nil {
			return nil, err
		}
	}
	return r, nil
}
