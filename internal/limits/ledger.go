package limits

import (
	"maps"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// ledger is what this worker holds, and what of that the store has yet to hear.
type ledger struct {
	freed chan struct{} // signalled when a task gives its share back

	mu      sync.Mutex
	grants  map[*adapters.Delivery]*grant
	byScope map[string]map[*grant]bool
	news    news
}

// grant is a task's share of the limits on how many may run.
type grant struct {
	gate   gate
	scopes []scope
	until  time.Time // when its lease runs out
}

// news is what changed since the last write to the store.
type news struct {
	scopes map[scope]bool // whose share has another size or end
	gates  map[gate]bool  // behind which a task has ended
}

func newLedger() *ledger {
	return &ledger{
		freed:  make(chan struct{}, 1),
		grants: map[*adapters.Delivery]*grant{}, byScope: map[string]map[*grant]bool{},
		news: news{map[scope]bool{}, map[gate]bool{}},
	}
}

func (l *ledger) add(d *adapters.Delivery, through gate, whole scope) {
	g := &grant{gate: through, until: time.Now().Add(d.Lease)}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range through.scopes(whole) {
		if s.Running == 0 {
			continue
		}
		if l.byScope[s.name] == nil {
			l.byScope[s.name] = map[*grant]bool{}
		}
		g.scopes = append(g.scopes, s)
		l.byScope[s.name][g], l.grants[d] = true, g
	}
}

// settle extends and ends grants. A job that has ended needs no share, whatever
// becomes of its settle.
func (l *ledger) settle(settles []adapters.Settle, lease time.Duration) {
	for i := range settles {
		if s := &settles[i]; s.Verb == adapters.Renew {
			l.renew(s.Delivery, max(lease, s.Delivery.Lease))
		} else {
			l.end(s.Delivery)
		}
	}
}

func (l *ledger) renew(d *adapters.Delivery, lease time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g := l.grants[d]; g != nil {
		g.until = time.Now().Add(lease)
		for _, s := range g.scopes {
			l.news.scopes[s] = true
		}
	}
}

func (l *ledger) end(d *adapters.Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.grants[d]
	if g == nil {
		return
	}
	delete(l.grants, d)
	for _, s := range g.scopes {
		if delete(l.byScope[s.name], g); len(l.byScope[s.name]) == 0 {
			delete(l.byScope, s.name)
		}
		l.news.scopes[s] = true
	}
	l.news.gates[g.gate] = true
	select {
	case l.freed <- struct{}{}:
	default:
	}
}

// share returns what the worker holds of a scope, given the store's time as it was
// at an earlier moment on this machine's clock. So the share never ends early.
func (l *ledger) share(name string, now stamp, at time.Time) (share amount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for g := range l.byScope[name] {
		share = amount{share.N + 1, max(share.Until, now.add(g.until.Sub(at)))}
	}
	return share
}

func (l *ledger) takeNews() news {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.news
	l.news = news{map[scope]bool{}, map[gate]bool{}}
	return taken
}

// keepNews takes back what could not be written.
func (l *ledger) keepNews(n news) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.Copy(l.news.scopes, n.scopes)
	maps.Copy(l.news.gates, n.gates)
}
