package tracking

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
)

// roll is a kind of task whose status the broker cannot know. The store has an
// index of each, by which they are counted and listed.
type roll struct {
	status adapters.Status
	ran    bool // the broker takes them for finished; the others it does not have
}

var rolls = []roll{
	{adapters.Pending, false}, // they wait for their parent
	{adapters.Failed, false},  // cancelled outside the broker, or refused by it
	{adapters.Success, true},
	{adapters.Failed, true}, // through a descendant
}

func (r roll) index(queue string) string {
	if r.ran {
		return "ran/" + string(r.status) + "/" + queue
	}
	return "unsent/" + string(r.status) + "/" + queue
}

// roll returns the roll that a node is on, if any. What waits below a follow-up
// is on none, since that may never be called for.
func (n *node) roll(now instant) (r roll, ok bool) {
	if n.Deleted || n.outcome() == finished {
		return r, false
	}
	return roll{n.status(now), n.State == ran}, n.State == ran || n.Unsent || n.State == held && n.Top == 0
}

// readRoll locates the next few tasks of a roll, after one that may be zero.
func (d *Driver) readRoll(ctx context.Context, r roll, after ref, order adapters.Order, limit int) ([]ref, error) {
	var start adapters.Key
	if after.root != "" {
		start = adapters.Key{Part: treePart(after.root), Name: nodeName(after.number)}
	}
	keys, err := d.config.Store.Keys(ctx, r.index(d.config.Queue), start, order == adapters.Newest, limit)
	refs := make([]ref, len(keys))
	for i, key := range keys {
		refs[i] = refOf(key)
	}
	return refs, err
}
