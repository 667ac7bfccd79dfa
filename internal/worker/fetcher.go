package worker

import (
	"runtime"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// idleWait is how long one claim waits on an empty queue.
	idleWait = 5 * time.Second

	// maxClaim keeps one exchange short however many slots are free.
	maxClaim = 1000

	// heldOff is the pause after listeners have lowered a fetch to nothing.
	heldOff = 50 * time.Millisecond

	// yieldPause lets another framework's workers take what was left for them.
	yieldPause = time.Second
)

// fetch claims tasks until the worker stops.
func (l *loop) fetch() {
	var err error
	var silence time.Duration // how long waiting claims have found nothing, with no task in hand
	var cost time.Duration    // of the last exchange, if it got all the tasks that it asked for
	var apart bool            // the last reply asked for the outcomes in a call of their own
	for l.awaitRoom(cost) {
		claim := adapters.Claim{Max: l.announce(l.claimSize(), err), Profiles: l.Profiles, Lease: l.Lease}
		if claim.Max <= 0 || l.worker.stopping.reached() {
			l.whileBlocked(func() { backoff.Sleep(l.worker.stopping, heldOff) })
			continue
		}

		var reply adapters.Reply
		sent, busy := time.Now(), l.leases.size() > 0
		if l.idle.Load() && !l.draining {
			claim.Wait, claim.Interrupt = max(idleWait, l.can.LongPoll), l.worker.stopping.Done()
			l.whileBlocked(func() { reply, err = l.exchange(pendingSettles{}, claim) })
		} else {
			reply, err = l.exchange(l.leases.settlesForClaim(apart), claim)
		}
		apart = reply.SettleApart
		if cost = 0; len(reply.Deliveries) == claim.Max && claim.Wait == 0 {
			cost = time.Since(sent)
		}
		idle := err == nil && len(reply.Deliveries) == 0
		l.idle.Store(idle)
		if idle && claim.Wait > 0 && !busy {
			silence += time.Since(sent)
		} else {
			silence = 0
		}
		// Where a claim is a poll, only a long one asks all of the broker's servers.
		// It must begin after the last job has ended, which may have pushed more.
		l.drained.Store(idle && silence >= l.can.LongPoll)
		l.admit(reply, claim.Max, sent)

		switch {
		case err != nil:
			l.whileBlocked(func() { l.outage.backOff(l.worker.stopping) })
		case idle && l.bus.ProcessIdle.Heard():
			l.whileBlocked(l.announceIdle)
		}
	}
}

func (l *loop) claimSize() int {
	room := l.leases.roomInRequests()
	if l.batcher != nil {
		return l.batcher.claimSize(room)
	}
	return room
}

func (l *loop) announceIdle() {
	event := &events.ProcessIdle{Worker: l.worker, Queue: l.Name}
	l.bus.ProcessIdle.Emit(l.worker.stopping, event, l.worker.onPanic)
	if event.RunBatches && l.batcher != nil {
		l.batcher.closeAll()
	}
}

// awaitRoom waits for a free slot, and tells whether to go on fetching.
func (l *loop) awaitRoom(cost time.Duration) bool {
	l.leases.awaitRoom(l.worker.stopping)
	l.gather()
	l.leases.awaitStragglers(l.worker.stopping, cost)
	l.leases.awaitFullRequest(l.worker.stopping)
	if l.yield.Swap(false) {
		l.whileBlocked(func() { backoff.Sleep(l.worker.stopping, yieldPause) })
	}
	return !l.worker.stopping.reached()
}

// gather gives jobs that are about to end the chance to join the next exchange.
// It yields for as long as they keep ending, and so needs no timer.
func (l *loop) gather() {
	const tries = 32
	room := l.leases.room()
	for left := tries; left > 0 && room < l.leases.capacity; left-- {
		runtime.Gosched()
		if now := l.leases.room(); now > room {
			room, left = now, tries
		}
	}
}

// announce emits ProcessQueue, and returns how many tasks to claim.
func (l *loop) announce(room int, previous error) int {
	room = min(room, maxClaim)
	if !l.bus.ProcessQueue.Heard() {
		return room
	}
	// Outcomes ride with the fetch, unless a listener holds it up.
	blocked := make(chan struct{})
	timer := time.AfterFunc(2*time.Millisecond, func() {
		l.leases.setFetcherBlocked(true)
		close(blocked)
	})
	event := &events.ProcessQueue{Worker: l.worker, Queue: l.Name, Max: room, Err: previous}
	l.bus.ProcessQueue.Emit(l.worker.stopping, event, l.worker.onPanic)
	if !timer.Stop() {
		<-blocked
		l.leases.setFetcherBlocked(false)
	}
	return min(event.Max, room)
}

// whileBlocked leaves outcomes to the settler for as long as wait runs.
func (l *loop) whileBlocked(wait func()) {
	l.leases.setFetcherBlocked(true)
	defer l.leases.setFetcherBlocked(false)
	wait()
}
