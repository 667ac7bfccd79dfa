package worker

import "time"

// Outcomes that go apart from the claims wait for so many to share a call, but no longer than apartDelay after the last claim.
const (
	apartOutcomes = 48
	apartDelay    = 2 * time.Millisecond
)

// settlesForClaim returns the settles that go with a claim. It leaves them all to the settler
// if the driver has asked for that, with Reply.SettleApart.
func (t *leaseTable) settlesForClaim(apart bool) pendingSettles {
	if t.apart.Store(apart); !apart {
		return t.take(t.requestSize)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(t.unsent) >= apartOutcomes:
		t.urgent.send()
	case t.apartTimer == nil:
		t.apartTimer = time.AfterFunc(apartDelay, t.urgent.send)
	default:
		t.apartTimer.Reset(apartDelay)
	}
	return pendingSettles{}
}

// mostHeld bounds the outcomes that the broker has not taken. Of those that go apart, some
// are in a call while others wait for the next.
func (t *leaseTable) mostHeld() int {
	if t.apart.Load() {
		return t.maxHeld + 2*apartOutcomes
	}
	return t.maxHeld
}
