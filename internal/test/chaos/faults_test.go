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

// These strike one process.
const (
	kill      kind = "kill"
	killWrite kind = "kill-in-transaction"
	freeze    kind = "freeze"
	cut       kind = "cut"
	stall     kind = "stall"
	mute      kind = "lost-replies"

	// A deploy replaces a worker gracefully. It is not counted, and excuses nothing.
	deploy kind = "deploy"
)

// These strike what all processes share.
const (
	restart  kind = "server-crash"
	shutdown kind = "server-shutdown"
	hang     kind = "server-freeze"
	failover kind = "failover"
	lock     kind = "lock"
	fullDisk kind = "full-disk"

	// Workers must carry on through these, so they excuse no lost lease.
	fullMemory kind = "maxmemory"
	snapshot   kind = "open-snapshot"
)

// The victims of a fault in what all processes share. It excuses the lost leases of everyone, or of nobody
// if workers should ride it out.
const everyone, nobody = "everyone", "nobody"

func (k kind) isShared() bool {
	return !slices.Contains([]kind{kill, killWrite, freeze, cut, stall, mute, deploy}, k)
}

type fault struct {
	plannedFault
	victim       string
	began, ended instant
	metWork      bool // the victim had a task or a push in hand

	heal func()
}

func (f *fault) String() string {
	return fmt.Sprintf("fault: %s (server %d) of %s from %v to %v", f.kind, f.server, f.victim, f.began, f.ended)
}

// strike inflicts a planned fault, unless no process is fit for it at this moment.
func (c *campaign) strike(planned plannedFault) *fault {
	i := slices.IndexFunc(c.members, func(m *member) bool {
		return m.role == planned.role && m.fault == nil && c.history.busy[m.name] > 0 &&
			(planned.kind != killWrite || c.site.database.writer() == m.PID())
	})
	if i < 0 || c.mustWait(planned) {
		return nil
	}
	m := c.members[i]
	f := &fault{plannedFault: planned, victim: m.name, began: now()}
	switch {
	case planned.kind == fullMemory, planned.kind == snapshot:
		f.victim, f.heal = nobody, c.inflictOnAll(planned)
	case planned.kind.isShared():
		f.victim, f.heal = everyone, c.inflictOnAll(planned)
	default:
		f.heal = c.inflict(f, m)
	}
	if f.heal == nil {
		return nil
	}
	if f.victim == m.name {
		m.fault = f
		c.members = append(slices.Delete(c.members, i, i+1), m) // the others are next
	}
	c.active, c.history.faults = append(c.active, f), append(c.history.faults, f)
	if f.victim != nobody { // work flows on through those, so they meet all that comes
		c.follow()
	}
	f.metWork = c.history.busy[m.name] > 0 ||
		f.victim == everyone && slices.ContainsFunc(c.members, func(m *member) bool { return c.history.busy[m.name] > 0 })
	return f
}

// mustWait keeps a server to one fault at a time, beside any snapshots, and a quarter of the workers at work.
func (c *campaign) mustWait(planned plannedFault) bool {
	if planned.kind.isShared() {
		return slices.ContainsFunc(c.active, func(f *fault) bool { return f.kind.isShared() && f.kind != snapshot && f.server == planned.server })
	}
	well := 0
	for _, m := range c.members {
		if m.role == worker && m.fault == nil {
			well++
		}
	}
	return planned.role == worker && well <= c.workers/4
}

// inflict begins a fault of one process and returns what ends it, or nil if the moment has passed.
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
	}
	proxy := m.proxies[c.site.servers[f.server].Addr]
	switch f.kind {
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
