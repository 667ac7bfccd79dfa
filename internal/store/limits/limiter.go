package limits

import (
	"iter"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// poll is how often a worker looks for room that another queue has made. Room that
// its own queue makes opens the lanes at once.
const poll = 200 * time.Millisecond

// maxHeldBack keeps a claim short however many tasks have no room.
const maxHeldBack = 1000

// A store notes the digest of the limits under which a queue's lanes were closed, or
// MixedDigest if those differ. A worker with another digest opens them all, so that
// the tasks follow its own limits; but only so often, lest a mixed fleet do nothing else.
const (
	MixedDigest = "mixed"
	ReopenEvery = 5 * time.Second
)

// Task is what limits know of a task.
type Task struct {
	Queue, Profile string
	Lane           string // see [adapters.Message.Lane]
}

// gate is the two scopes that a task needs room in.
type gate struct {
	queue, job scope

	// party names the tasks that take turns with others at a scope.
	party string

	// A task that is held back joins a lane, all of whose tasks need room in the same
	// scopes. Those that a job's limit holds back whatever their keys share one lane.
	lane, sharedLane string
}

func gateOf(l *adapters.Limits, t Task) gate {
	job, key, _ := strings.Cut(t.Lane, "\n")
	g := gate{queue: scopeOf(l.Queue, key), job: scopeOf(l.Jobs[job], key), party: t.Queue + "\n" + t.Profile}
	g.sharedLane = t.Profile + "\t" + g.job.name + "\t"
	g.lane = g.sharedLane
	if !isWhole(l.Queue) && g.queue.name != "" {
		g.lane += g.queue.name
		if rule := l.Jobs[job]; rule != nil {
			g.party += "\n" + rule.Name
		}
	}
	return g
}

// LanesToOpen returns the lanes that may have room now that a task has ended.
func LanesToOpen(l *adapters.Limits, t Task) []string {
	g := gateOf(l, t)
	if g.lane == g.sharedLane {
		return []string{g.lane}
	}
	return []string{g.lane, g.sharedLane, t.Profile + "\t\t" + g.queue.name}
}

// Limiter decides on the tasks of one claim, inside the store's transaction.
type Limiter struct {
	limits *adapters.Limits
	now    int64
	read   func(scopes []string) map[string]Usage
	usage  map[string]*Usage

	// What the running tasks add to the usage of each scope.
	running map[string]Usage
}

// NewLimiter takes the store's time, the tasks that run under limits on any queue, and
// a function that reads the usage of those of some scopes that have any.
func NewLimiter(l *adapters.Limits, queue string, now time.Time, running iter.Seq[Task], read func([]string) map[string]Usage) *Limiter {
	limiter := &Limiter{limits: l, now: now.UnixMicro(), read: read, usage: map[string]*Usage{}, running: map[string]Usage{}}
	for t := range running {
		g := gateOf(l, t)
		if t.Queue != queue {
			g.queue = scope{}
		}
		for _, s := range []scope{g.queue, g.job} {
			if s.Running > 0 {
				limiter.running[s.name] = Usage{running: limiter.running[s.name].running + 1, Last: g.party}
			}
		}
	}
	return limiter
}

// gates returns the gates of some tasks, once the usage of their scopes is at hand.
func (l *Limiter) gates(tasks []Task) []gate {
	gates := make([]gate, len(tasks))
	var scopes []scope
	for i, t := range tasks {
		if i > 0 && t == tasks[i-1] {
			gates[i] = gates[i-1]
			continue
		}
		gates[i] = gateOf(l.limits, t)
		scopes = append(scopes, gates[i].queue, gates[i].job)
	}
	l.load(scopes...)
	return gates
}

func (l *Limiter) load(scopes ...scope) {
	var missing []scope
	var names []string
	for _, s := range scopes {
		if s.name != "" && l.usage[s.name] == nil {
			l.usage[s.name] = new(Usage)
			missing, names = append(missing, s), append(names, s.name)
		}
	}
	if len(missing) == 0 {
		return
	}
	stored := l.read(names)
	for _, s := range missing {
		u := l.usage[s.name]
		*u = stored[s.name]
		u.expire(s.Limit, l.now)
		if running, ok := l.running[s.name]; ok {
			u.running, u.Last = running.running, running.Last
		}
	}
}

// room returns how many tasks a scope allows, and when to look again if that is none.
func (l *Limiter) room(s scope, party string) (room int, again int64) {
	if s.name == "" {
		return unlimited, 0
	}
	room, again = l.usage[s.name].room(s.Limit, party)
	if room == 0 && again == 0 {
		again = l.now + poll.Microseconds()
	}
	return room, again
}

// Claim goes down a queue's line until most tasks have started. It reads the first n tasks with next,
// and has apply start them or hold them back. It returns when it is worth claiming again, or the zero
// time, and whether the whole queue is at its limit.
func (l *Limiter) Claim(most int, next func(n int) []Task, apply func([]Verdict)) (again time.Time, atLimit bool) {
	for heldBack := 0; most > 0 && !atLimit; {
		if heldBack >= maxHeldBack {
			return time.UnixMicro(l.now), false
		}
		wanted := l.mostToRead(most) + heldBack // the more were held back, the further it looks
		tasks := next(wanted)
		verdicts := l.admitAll(tasks, most)
		apply(verdicts)
		for _, v := range verdicts {
			switch {
			case v.Starts:
				most--
				continue
			case v.Lane == "":
				atLimit = true
			default:
				heldBack++
			}
			if again.IsZero() || v.Until.Before(again) {
				again = v.Until
			}
		}
		if len(tasks) < wanted {
			break
		}
	}
	return again, atLimit
}

// mostToRead lowers a number of tasks to what is worth reading under a limit on the
// whole queue: one more than it has room for, since only a refusal asks for a turn.
func (l *Limiter) mostToRead(n int) int {
	if !isWhole(l.limits.Queue) {
		return n
	}
	s := scopeOf(l.limits.Queue, "")
	l.load(s)
	room, _ := l.room(s, l.usage[s.name].Turn)
	return min(n, room+1)
}

// Verdict is what becomes of a task that is next in line.
type Verdict struct {
	// Starts means that the task is counted, and may run. If it TakesSlot, it is to be
	// given as running to later limiters, until it ends.
	Starts, TakesSlot bool

	// Otherwise it joins this lane, which is closed until then. With no lane, the
	// whole queue is at its limit, and the task stays where it is.
	Lane  string
	Until time.Time
}

// admitAll decides on tasks in order. It stops once most have started, or after a verdict
// that the whole queue is at its limit.
func (l *Limiter) admitAll(tasks []Task, most int) (verdicts []Verdict) {
	for _, g := range l.gates(tasks) {
		v := l.admit(g)
		verdicts = append(verdicts, v)
		if v.Starts {
			most--
		}
		if most == 0 || !v.Starts && v.Lane == "" {
			break
		}
	}
	return verdicts
}

func (l *Limiter) admit(g gate) Verdict {
	queueRoom, queueAgain := l.room(g.queue, g.party)
	jobRoom, jobAgain := l.room(g.job, g.party)
	switch {
	case queueRoom == 0 && isWhole(l.limits.Queue):
		return l.refuse(g.queue, g.party, "", queueAgain)
	case jobRoom == 0 && !g.job.keyed:
		return l.refuse(g.job, g.party, g.sharedLane, jobAgain)
	case jobAgain > queueAgain:
		return l.refuse(g.job, g.party, g.lane, jobAgain)
	case queueRoom == 0:
		return l.refuse(g.queue, g.party, g.lane, queueAgain)
	}
	for _, s := range []scope{g.queue, g.job} {
		if s.name != "" {
			l.usage[s.name].start(s.Limit, g.party, l.now)
		}
	}
	return Verdict{Starts: true, TakesSlot: g.queue.Running > 0 || g.job.Running > 0}
}

func (l *Limiter) refuse(s scope, party, lane string, again int64) Verdict {
	l.usage[s.name].askTurn(party, l.now, again)
	return Verdict{Lane: lane, Until: time.UnixMicro(again)}
}

// Opening is what becomes of a lane whose time has come: so many of its tasks go back
// in line, and it is closed until then.
type Opening struct {
	Tasks int
	Until time.Time
}

// Open decides on lanes, given the first task of each.
func (l *Limiter) Open(lanes []string, firsts []Task) []Opening {
	// Many lanes are looked at less often, which bounds the time that they take.
	later := l.now + (poll + time.Duration(len(lanes))*5*time.Millisecond).Microseconds()
	openings := make([]Opening, len(lanes))
	for i, g := range l.gates(firsts) {
		switch lanes[i] {
		case g.sharedLane:
			openings[i] = l.open(g.party, later, g.job)
		case g.lane:
			openings[i] = l.open(g.party, later, g.job, g.queue)
		default: // it was closed under other limits
			openings[i] = l.open(g.party, later)
		}
	}
	return openings
}

func (l *Limiter) open(party string, later int64, scopes ...scope) Opening {
	tasks, until, closed := unlimited, later, int64(0)
	for _, s := range scopes {
		if s.name == "" {
			continue
		}
		u := l.usage[s.name]
		room, opens := u.room(s.Limit, party)
		if room == 0 && u.offersTurn(party, l.now) {
			room = 1 // the claim that refuses this task asks for the turn
		}
		tasks, closed = min(tasks, room), max(closed, opens)
		if len(u.Starts) > 0 {
			until = min(until, u.Starts[0].Until)
		} else if s.Starts > 0 {
			until = min(until, l.now+s.Period.Microseconds())
		}
	}
	if closed > 0 {
		until = closed
	}
	return Opening{tasks, time.UnixMicro(until)}
}

// Changed yields the usage that the store is to write.
func (l *Limiter) Changed(yield func(scope string, u *Usage) bool) {
	for name, u := range l.usage {
		if u.changed && !yield(name, u) {
			return
		}
	}
}
