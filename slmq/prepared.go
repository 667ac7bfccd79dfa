package slmq

import (
	"cmp"
	"maps"
	"reflect"

	"github.com/rs/xid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/dag"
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
	if err := c.refreshTree(&node); err != nil {
		return nil, node.Message, pushError(task.Job, queue, err)
	}
	r, err := c.pusher.route(node.Queue)
	return r, node.Message, err
}

// refreshTree checks a prepared tree against its queues as they are now, and emits its Push events.
// It copies whatever it changes.
func (c *composer) refreshTree(root *adapters.Node) error {
	if c.ctx != nil {
		if err := c.pusher.keyrings().OpenTree(c.ctx, root); err != nil {
			return err
		}
	}
	return dag.Rewrite(root, func(node *adapters.Node) error {
		r, err := c.pusher.route(node.Queue)
		if err != nil {
			return err
		}
		node.Metadata = inherit(maps.Clone(node.Metadata), c.inherited)
		if err := c.emitPush(r, &node.Message); err != nil {
			return err
		}
		return cmp.Or(checkMetadata(node.Metadata), r.honours(&settings{}, &node.Message))
	})
}
