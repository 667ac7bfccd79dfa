package migrate

import (
	"context"
	"net/url"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// holding is a unique key's record, with that of the task that it points at.
type holding struct {
	keyHolder
	Record
	root *node // nil if it is gone
}

func (h *holding) isHeld() bool {
	if h.Periodic {
		return h.root == nil || !h.root.Ledger.Withdrawn
	}
	return h.root != nil && !h.root.Deleted && !h.root.hasFailed() && !h.root.hasFinished()
}

func (c *copier) readHoldings(ctx context.Context, keys []adapters.Key) ([]holding, error) {
	records, err := c.Source.Records(ctx, keys)
	if err != nil {
		return nil, err
	}
	holdings, rootKeys := make([]holding, len(keys)), make([]adapters.Key, len(keys))
	for i, record := range records {
		h := &holdings[i]
		h.Record = record
		if _, err := decode(record.Value, &h.keyHolder); err != nil && len(record.Value) > 0 {
			c.skip(keys[i], err)
		}
		rootKeys[i] = nodeKey(h.ID, 0)
	}
	roots, err := c.Source.Records(ctx, rootKeys)
	for i, record := range roots {
		holdings[i].root = c.decodeNode(rootKeys[i], record)
	}
	return holdings, err
}

// copyHeldKeys copies the keys that are held for a period, which may outlast their tasks.
// Any other key comes with its task's row.
func (c *copier) copyHeldKeys(ctx context.Context, keys []adapters.Key) error {
	holdings, err := c.readHoldings(ctx, keys)
	if err != nil {
		return err
	}
	var periods []HeldKey
	for i, h := range holdings {
		if !h.Periodic || !h.isHeld() || !h.Expires.After(c.now) {
			continue
		}
		escaped, key, _ := strings.Cut(strings.TrimPrefix(keys[i].Part, uniquePrefix), "/")
		queue, _ := url.PathUnescape(escaped) // version 1 escaped it
		table, err := c.tableOf(ctx, queue, h.root)
		if err != nil {
			return err
		}
		periods = append(periods, HeldKey{adapters.UniqueKey{Queue: table, Key: key, ID: h.ID}, h.Expires})
	}
	return c.Target.HoldKeys(ctx, periods)
}

// keyOfTentative tells whether the key of a push that stopped half-way is its own already,
// or else whether another task has it.
func (c *copier) keyOfTentative(ctx context.Context, root *node) (own, taken bool, err error) {
	key := adapters.Key{Part: uniquePrefix + url.PathEscape(root.Queue) + "/" + root.Ledger.Unique.Key, Name: "holder"}
	holdings, err := c.readHoldings(ctx, []adapters.Key{key})
	if err != nil {
		return false, false, err
	}
	own = holdings[0].ID == root.message.ID
	return own, !own && holdings[0].isHeld(), nil
}
