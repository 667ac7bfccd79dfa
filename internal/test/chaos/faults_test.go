//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// kind is a kind of fault.
type kind string

const (
	kill      kind = "kill"
	killWrite kind = "kill-in-transaction"
	freeze    kind = "freeze"
	restart   kind = "restart"
	hang      kind = "server-freeze"
	lock      kind = "lock"
	cut       kind = "cut"
	stall     kind = "stall"
	mute      kind = "lost-replies"

	// A deploy replaces a worker gracefully. It is not counted, and excuses nothing.
	deploy kind = "deploy"
)

// everyone is the victim of a fault in what all processes share.
const everyone = "everyone"

func (k kind) strikesEveryone() bool { return k == restart || k == hang || k == lock }

// card is a fault that is yet to strike.
type card struct {
	kind   kind
	role   role
	server int // for a fault of a server or of the network
	length time.Duration
}

type fault struct {
	card
	victim       string
	began, ended instant
	metWork      bool // the victim had a task or a push in hand

	heal func()
}

func (f *fault) String() string {
	return fmt.Sprintf("fault: %s (server %d) of %s from %v to %v", f.kind, f.server, f.victim, f.began, f.ended)
}

// deal returns each fault that the site allows, in random order. Most last for
// less than a lease in some deals and for more in others.
func (c *campaign) deal() []card {
	deck := []card{{kind: kill, role: worker}, {kind: kill, role: producer}, {kind: freeze, role: worker}, {kind: deploy, role: worker}}
	if c.site.database != nil {
		deck = append(deck, card{kind: lock, role: worker}, card{kind: killWrite, role: worker}, card{kind: killWrite, role: producer})
	}
	for i, s := range c.site.servers {
		if s.durable {
			deck = append(deck, card{kind: restart, role: worker, server: i})
		}
		if s.hangs {
			deck = append(deck, card{kind: hang, role: worker, server: i})
		}
		for _, k := range []kind{cut, stall, mute} {
			deck = append(deck, card{kind: k, role: worker, server: i})
		}
	}
	extra := card{kind: freeze, role: producer}
	if n := len(c.site.servers); n > 0 {
		deck = append(deck, card{kind: mute, role: producer, server: c.random.IntN(n)})
		extra.kind, extra.server = []kind{freeze, cut, stall}[c.random.IntN(3)], c.random.IntN(n)
	}
	deck = append(deck, extra)
	for i := range deck {
		deck[i].length = c.lengthOf(deck[i].kind)
	}
	c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (c *campaign) lengthOf(k kind) time.Duration {
	switch long := c.random.IntN(4) == 0; {
	case k == kill, k == killWrite, k == deploy:
		return 0
	case k == stall && long:
		return 12 * time.Second // past the deadline of a call
	case k == stall, k == freeze, k == hang, long:
		return between(c.random, lease*3/4, lease*3/2)
	}
	return between(c.random, 0, lease/8)
}

// strike plays a card, unless no process is fit for it at this moment.
func (c *campaign) strike(card card) *fault {
	i := slices.IndexFunc(c.members, func(m *member) bool {
		return m.role == card.role && m.fault == nil && c.history.busy[m.name] > 0 &&
			(card.kind != killWrite || c.site.database.writer() == m.PID())
	})
	shared := card.kind.strikesEveryone()
	if i < 0 || shared && slices.ContainsFunc(c.active, func(f *fault) bool { return f.kind.strikesEveryone() && f.server == card.server }) {
		return nil
	}
	m := c.members[i]
	f := &fault{card: card, victim: m.name, began: now()}
	if f.heal = c.inflict(f, m); f.heal == nil {
		return nil
	}
	if shared {
		f.victim = everyone
	} else {
		m.fault = f
		c.members = append(slices.Delete(c.members, i, i+1), m) // the others are next
	}
	c.follow()
	f.metWork = c.history.busy[m.name] > 0
	return f
}

// inflict begins a fault and returns what ends it, or nil if the moment has passed.
func (c *campaign) inflict(f *fault, m *member) (heal func()) {
	switch f.kind {
	case killWrite:
		if !c.catchWriting(m) {
			return nil
		}
		fallthrough
	case kill:
		m.Kill()
		return func() { c.replace(m) }
	case deploy:
		m.Signal(syscall.SIGTERM)
		return func() { c.replace(m) }
	case freeze:
		m.Signal(syscall.SIGSTOP)
		return func() {
			if db := c.site.database; db != nil && db.writer() == m.PID() {
				f.victim = everyone
			}
			m.Signal(syscall.SIGCONT)
		}
	case lock:
		if !c.site.database.tryLock() {
			return nil
		}
		return c.site.database.unlock
	case restart:
		return c.site.servers[f.server].crash()
	case hang:
		s := c.site.servers[f.server]
		s.Signal(syscall.SIGSTOP)
		return func() { s.Signal(syscall.SIGCONT) }
	}
	return m.disconnect(f.card)
}

// catchWriting stops a process, and lets it go again unless it holds the write lock.
func (c *campaign) catchWriting(m *member) bool {
	m.Signal(syscall.SIGSTOP)
	time.Sleep(20 * time.Millisecond) // the signal takes a moment to arrive
	if c.site.database.writer() == m.PID() {
		return true
	}
	m.Signal(syscall.SIGCONT)
	return false
}

func (s *server) crash() (heal func()) {
	s.Kill()
	return func() {
		s.Restart()
		if s.recover != nil {
			s.recover()
		}
	}
}

func (m *member) disconnect(card card) (heal func()) {
	proxy := m.proxies[card.server]
	switch card.kind {
	case stall:
		proxy.Stall()
		return proxy.Cut // or a connection that lay idle would strike long after
	case mute:
		proxy.DropReplies()
	default:
		proxy.Refuse()
	}
	return proxy.Resume
}
