package limits

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/txn"
)

const (
	forever = time.Duration(math.MaxInt64)

	// pollEvery is how often a worker looks for room that another has made. The
	// other usually takes it up itself, at once.
	pollEvery = 200 * time.Millisecond

	// Up to fewScopes are read before every claim. Each further one puts off the
	// next reading by readingCost, which bounds the load on the store.
	fewScopes   = 8
	readingCost = time.Millisecond

	// holdFor is how long a lane is remembered after a task of it was held back.
	holdFor = time.Minute

	// Only a task that is refused asks for a turn. So every probeEvery, a few lanes
	// that another party shuts out are forgotten, and claimed from again; and so is
	// one task of a queue that is shut as a whole.
	probeEvery = 2 * time.Second

	// A broker looks at each of a job's lanes to pass over them all. Once it has
	// found too little behind them, claims ask only for that job's room for so long.
	searchEvery = 100 * time.Millisecond
)

// sights is what this worker last saw of the scopes that hold tasks back. It only
// saves claiming in vain: the store has the last word on every task.
type sights struct {
	mu     sync.Mutex
	lanes  map[string]heldLane
	scopes map[string]sight
	read   time.Time // when all of them were last read
	probed time.Time

	probedWhole time.Time
	searched    time.Time // when a claim last found too little behind the lanes of a job
}

type heldLane struct {
	scopes []scope
	since  time.Time
	many   bool     // it stands for all the lanes of a job,
	except []string // but for these
}

type sight struct {
	*usage
	now stamp
	at  time.Time // on this machine's clock
}

func newSights() *sights {
	return &sights{lanes: map[string]heldLane{}, scopes: map[string]sight{}}
}

func (s *sights) hold(name string, lane heldLane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lane.since = time.Now()
	s.lanes[name] = lane
	for _, scope := range lane.scopes {
		s.scopes[scope.name] = sight{usage: new(usage), at: time.Now()} // for note to fill in
	}
}

// note updates the scopes that are in sight.
func (s *sights) note(b books) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, u := range b.usage {
		if _, ok := s.scopes[name]; ok {
			s.scopes[name] = sight{u, b.now, time.Now()}
		}
	}
}

func (s *sights) staleAfter() time.Duration {
	return time.Duration(len(s.scopes)-fewScopes) * readingCost
}

// stale returns the scopes to read again, if it is time to, and forgets old lanes.
func (s *sights) stale(party string, whole scope) map[scope]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.read) < s.staleAfter() {
		return nil
	}
	s.read = time.Now()
	s.forget(party)
	scopes := map[scope]bool{}
	include(scopes, gate{}.scopes(whole))
	for _, lane := range s.lanes {
		include(scopes, lane.scopes)
	}
	inSight := make(map[string]sight, len(scopes))
	for scope := range scopes {
		inSight[scope.name] = cmp.Or(s.scopes[scope.name], sight{usage: new(usage), at: s.read})
	}
	s.scopes = inSight
	return scopes
}

func (s *sights) forget(party string) {
	probes := 0
	if s.read.Sub(s.probed) >= probeEvery {
		probes, s.probed = fewScopes, s.read
	}
	contested := func(scope scope) bool { return s.scopes[scope.name].contested(party) }
	maps.DeleteFunc(s.lanes, func(_ string, lane heldLane) bool {
		if probes > 0 && slices.ContainsFunc(lane.scopes, contested) {
			probes--
			return true
		}
		return s.read.Sub(lane.since) > holdFor
	})
}

func (d *driver) refresh(ctx context.Context) error {
	scopes, asked := d.sights.stale(d.party(), d.whole), time.Now()
	if len(scopes) == 0 {
		return nil
	}
	err := batch.First(txn.Run(ctx, d.store, txn.Job{Part: partition, Reads: names(scopes), Do: func(tx *txn.Tx) error {
		d.sights.note(d.openBooks(tx, scopes, asked))
		return nil
	}}))
	if err != nil {
		return fmt.Errorf("limits: %w", err)
	}
	return nil
}

// allowance returns how many tasks to claim at most, in all and from each lane
// that has been held back, and how soon one that allows none may open.
func (d *driver) allowance(given map[string]int) (room int, quota map[string]int, recheck time.Duration) {
	s := d.sights
	s.mu.Lock()
	defer s.mu.Unlock()
	at, party, recheck := time.Now(), d.party(), forever
	roomIn := func(scopes []scope) int {
		room := unlimited
		for _, scope := range scopes {
			seen := s.scopes[scope.name]
			now := seen.now.add(at.Sub(seen.at))
			seen.setShare(d.worker, d.ledger.share(scope.name, now, at))
			r, closed := seen.room(scope.Limit, party, now)
			if room = min(room, r); r == 0 {
				recheck = min(recheck, cmp.Or(closed, forever), max(pollEvery, s.staleAfter()))
			}
		}
		return room
	}

	quota, shared := s.quotas(roomIn)
	for name, most := range given {
		if own, ok := quota[name]; !ok || most < own {
			quota[name] = most
		}
	}
	room = roomIn(gate{}.scopes(d.whole))
	if room == 0 && s.scopes[d.whole.name].contested(party) && at.Sub(s.probedWhole) >= probeEvery {
		room, s.probedWhole = 1, at
	}
	if rest := searchEvery - at.Sub(s.searched); rest > 0 {
		room, recheck = min(room, shared), min(recheck, rest)
	}
	return room, quota, recheck
}

// quotas also returns the most that any job with many held-back lanes has room for.
func (s *sights) quotas(roomIn func([]scope) int) (quota map[string]int, shared int) {
	quota = make(map[string]int, len(s.lanes))
	for name, lane := range s.lanes {
		if quota[name] = roomIn(lane.scopes); lane.many {
			shared = max(shared, quota[name])
		}
		for _, other := range lane.except {
			if _, held := s.lanes[other]; !held {
				quota[other] = unlimited
			}
		}
	}
	return quota, shared
}

// fellShort notes a claim that got less than it asked for.
func (s *sights) fellShort(claim adapters.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, most := range claim.Quota {
		if s.lanes[name].many && most < claim.Max && time.Since(s.searched) >= searchEvery {
			s.searched = time.Now()
		}
	}
}
