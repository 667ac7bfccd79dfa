package tracking

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// A long transaction, such as one that adds thousands of children, would lose
// every race for the root of a busy tree. After a few losses it therefore books a
// turn in the root, which is quick, and the others hold back until it is through.

const (
	longTransaction = 100 // nodes written
	lossesForATurn  = 2
	maxTurn         = 10 * time.Second
)

// turn is a booking of a root. It lapses, in case its holder dies.
type turn struct {
	Holder token
	Until  instant
}

// contender is one transaction through all of its attempts.
type contender struct {
	token  token
	losses int           // long attempts so far, which all failed if there is another
	began  instant       // the last long attempt
	length time.Duration // of the longest, with its commit
}

// booksTurn tells whether this attempt is to do nothing but book a turn.
func (c *contender) booksTurn(t *tree) bool {
	if c.began != 0 {
		c.length, c.began = max(c.length, c.began.until(t.now)), 0
	}
	if c.losses < lossesForATurn || t.root == nil || t.root.Ledger.Turn.Until > t.now {
		return false
	}
	t.root.Ledger.Turn = turn{c.token, t.now.add(min(time.Second+2*c.length, maxTurn))}
	t.save(t.root)
	return true
}

// yield is called once an attempt has made its changes. It ends the contender's
// own turn, and returns a conflict if the attempt would spoil another's.
func (c *contender) yield(t *tree) error {
	if t.root == nil {
		return nil
	}
	switch booked := &t.root.Ledger.Turn; {
	case booked.Holder == c.token:
		*booked = turn{}
		t.save(t.root)
	case booked.Until > t.now && (t.root.dirty || t.debtsChanged):
		return adapters.ErrConflict
	}
	if len(t.dirty) >= longTransaction {
		c.losses, c.began = c.losses+1, t.now
	}
	return nil
}
