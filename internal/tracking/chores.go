package tracking

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/relay"
)

const (
	// choreInterval is how often a worker asks the store what has fallen due.
	choreInterval = time.Second

	// maxChoreTrees is how many trees one kind of chore takes on in one exchange.
	maxChoreTrees = 100
)

// chores is the work that a worker does between its own.
type chores struct {
	mu     sync.Mutex
	busy   bool
	next   time.Time     // when to ask the store again
	more   bool          // the store has more that is due
	lease  time.Duration // the worker's; zero in a process that only pushes
	unpaid []bill
	ended  []string // the trees that this worker saw end, oldest first
	excess []ref    // those that the history has no room for
}

// agenda is what one exchange takes on.
type agenda struct {
	ask    bool
	unpaid []bill
	excess []ref
}

func (c *chores) putOff(unpaid []bill) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unpaid = append(c.unpaid, unpaid...)
}

// noteEnded lets each worker keep the newest trees that it ended. A count for
// the whole fleet would be a record that every worker contends for.
func (c *chores) noteEnded(trees []*tree, keep int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range trees {
		if t.ended && c.lease > 0 && !t.root.Ledger.Awaited {
			c.ended = append(c.ended, t.id)
		}
	}
	for ; len(c.ended) > keep; c.ended = c.ended[1:] {
		c.excess = append(c.excess, ref{root: c.ended[0]})
	}
}

// behind tells whether there is work that should not wait for the interval.
func (c *chores) behind() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.busy && (c.more || len(c.unpaid) > 0)
}

// begin returns the chores that are due, unless another exchange is doing some.
func (c *chores) begin(lease time.Duration) (a agenda, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lease = lease
	a.ask = c.more || len(c.excess) >= maxChoreTrees || !time.Now().Before(c.next)
	if c.busy || !a.ask && len(c.unpaid) == 0 {
		return a, false
	}
	c.busy = true
	a.unpaid = shift(&c.unpaid, maxChoreTrees)
	if a.ask {
		a.excess = shift(&c.excess, maxChoreTrees)
	}
	return a, true
}

func (c *chores) end(a agenda, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy = false
	if a.ask {
		c.more, c.next = more, time.Now().Add(choreInterval)
	}
}

// shift takes at most n items off the front of a list.
func shift[T any](list *[]T, n int) []T {
	n = min(n, len(*list))
	taken := (*list)[:n:n]
	*list = (*list)[n:]
	return taken
}

// doChores does a bounded amount of what is due. What fails here is due again
// later, to this worker or another.
func (d *Driver) doChores(ctx context.Context, lease time.Duration) {
	a, ok := d.chores.begin(lease)
	if !ok {
		return
	}
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	unpaid, err := d.resume(ctx, a.unpaid)
	d.chores.putOff(unpaid)

	var moreOwed, moreExpired bool
	if a.ask && err == nil {
		moreOwed, err = d.collectDebts(ctx)
		var expiry error
		moreExpired, expiry = d.expire(ctx, a.excess)
		err = errors.Join(err, expiry)
	}
	d.warn("cannot tend the trees in the store", err)
	d.chores.end(a, err == nil && (moreOwed || moreExpired))
}

// collectDebts takes over the debts that their payers have left for too long.
func (d *Driver) collectDebts(ctx context.Context) (more bool, err error) {
	records, err := d.config.Store.Due(ctx, owedIndex(d.config.Queue), 0, maxChoreTrees)
	if err != nil {
		return false, err
	}
	refs := refsOf(records)
	tentative := make([]*keyClaim, len(refs))
	errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) error {
		switch tentative[i] = nil; {
		case t.root == nil:
			t.tx.Put(adapters.Write{Name: records[i].Name, Delete: true})
		case t.root.Ledger.Tentative:
			tentative[i] = new(t.keyClaim())
		default:
			t.takeOver(0)
		}
		return nil
	})
	d.chores.putOff(unpaid)
	return len(refs) == maxChoreTrees, errors.Join(batch.First(errs), d.completePushes(ctx, present(tentative)))
}

// completePushes ends the unique pushes whose pushers stopped half-way.
func (d *Driver) completePushes(ctx context.Context, claims []keyClaim) error {
	taken := d.takeKeys(ctx, claims)
	errs, unpaid := d.transact(ctx, rootsOf(claims), func(t *tree, i int) error {
		switch err := batch.At(taken, i); {
		case t.root == nil || !t.root.Ledger.Tentative:
		case errors.Is(err, adapters.ErrDuplicate):
			t.withdraw()
		case err != nil:
			return err
		default:
			t.root.Ledger.Tentative = false
			t.save(t.root)
			t.takeOver(0)
		}
		return nil
	})
	d.chores.putOff(unpaid)
	return batch.First(errs)
}

// present returns the claims that there are.
func present(claims []*keyClaim) (found []keyClaim) {
	for _, c := range claims {
		if c != nil {
			found = append(found, *c)
		}
	}
	return found
}

func rootsOf(claims []keyClaim) []ref {
	refs := make([]ref, len(claims))
	for i, c := range claims {
		refs[i].root = c.id
	}
	return refs
}
