//go:build unix

package chaos

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// span is a time during which a task surely held something.
type span struct {
	from, to instant
	task     string
}

type spans []span

func (s spans) sort() { slices.SortFunc(s, func(a, b span) int { return cmp.Compare(a.from, b.from) }) }

// cover tells whether the last of the sorted spans to begin before one time lasts until another.
func (s spans) cover(from, to instant) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].from >= from })
	return i > 0 && s[i-1].to > to
}

// scope is something that only so many tasks may hold at once.
type scope struct {
	breaks     rule
	room       int
	kind, name string
}

// groupRun is a run of a task in a group.
type groupRun struct {
	*hold
	joinedAfter, joinedBy instant
	call                  instant // when its push began, if that was accepted as a whole; or zero
	rejoined              bool    // a retry or a second copy may have put it at the back

	stopped instant // when the operator can have taken it from its worker, or never
	until   instant // for how long it has surely held the group
}

// group is the tasks of a group or of a debounce key.
type group struct {
	runs     []groupRun
	hastened actions // these end the pause that follows the removal of a running task
}

// debounced is the pushes with one debounce key.
type debounced struct {
	replaced []string // those that arrived, and left no trace

	// The latest that a push can have arrived which then ran, or which the operator stopped.
	servedUntil instant
	served      []string // such pushes
}

// shared is what the checker keeps for the rules that concern several trees.
type shared struct {
	limits    []limit
	scopes    map[scope]spans
	groups    map[string]*group
	debounced map[string]*debounced
	keys      map[string]*uniqueKey
	pauses    map[string]spans // by queue or [keyTarget]
}

func newShared(h *history) shared {
	s := shared{
		limits: h.workload.limits(), scopes: map[scope]spans{}, groups: map[string]*group{},
		debounced: map[string]*debounced{}, keys: map[string]*uniqueKey{}, pauses: map[string]spans{},
	}
	var noticed time.Duration // how late a worker may learn that its queue is paused
	if h.keepsDuplicates {
		noticed = 100 * time.Millisecond
	}
	for target, all := range h.actions {
		for _, a := range all {
			switch {
			case !a.isSure():
			case a.Action == adapters.PauseKey:
				s.pauses[target] = append(s.pauses[target], span{from: a.ended, to: a.began.add(*a.Delay - clockSlack)})
			case a.Action == pauseQueue:
				resumed := all.during(a.began, never).first(is(resumeQueue))
				s.pauses[target] = append(s.pauses[target], span{from: a.ended.add(noticed), to: cmp.Or(resumed.from, never)})
			}
		}
	}
	return s
}

func (s shared) occupy(in scope, held span) {
	if held.from < held.to {
		s.scopes[in] = append(s.scopes[in], held)
	}
}

// entryOf returns the value for a key, and adds it if it is missing.
func entryOf[T any](all map[string]*T, key string) *T {
	if all[key] == nil {
		all[key] = new(T)
	}
	return all[key]
}

// heldUntil returns how long a run has surely had its lease, if that was renewed up to a time at most.
func (c *checker) heldUntil(run *hold, renewedUntil instant) instant {
	end := cmp.Or(run.booked, run.end, never)
	if causes := c.timeline.causes(run, end); causes != nil {
		renewedUntil = min(renewedUntil, causes[0].began)
	}
	return min(end, max(renewedUntil, run.asked.add(c.workload.lease()-clockSlack)))
}

func (l life) stopped(run *hold) instant {
	return cmp.Or(l.actions.during(run.asked, never).first(action.stops).from, never)
}

// noteRuns keeps what the runs of a task have held of its limits and its group.
func (c *checker) noteRuns(l life) {
	for _, limit := range c.shared.limits {
		if !limit.covers(l.task) {
			continue
		}
		in := scope{overLimit, limit.running + limit.starts, cmp.Or(limit.job, limit.queue), ""}
		if limit.perKey {
			in.name = l.key
		}
		for _, run := range l.runs {
			if limit.starts > 0 { // too many starts are in one period if each of them still counts when the last comes
				c.shared.occupy(in, span{run.got, run.asked.add(ratePeriod - clockSlack), l.name})
			} else {
				c.shared.occupy(in, span{run.start, c.heldUntil(run, l.stopped(run)), l.name})
			}
		}
	}
	if name := cmp.Or(l.group, l.debounce); name != "" {
		c.noteGroupRuns(l, entryOf(c.shared.groups, l.queue+" "+name))
	}
}

func (c *checker) noteGroupRuns(l life, g *group) {
	place := groupRun{joinedAfter: l.due.from, joinedBy: c.firstDelivery(l.name)}
	if p := c.pushes[l.name]; p != nil && p.answer == accepted {
		place.joinedBy, place.call = min(place.joinedBy, p.answered), p.began
	}
	if l.debounce != "" && l.group != "" {
		place.joinedAfter, place.call = 0, 0 // it may have the place of one that it replaced
	}
	if c.workload.Outbox && c.pushes[l.name] == nil {
		place.joinedAfter = 0 // it may overtake a root that is in the outbox
	}
	isResent := c.isReinserted || c.mayHaveCopies(l.task) || l.debounce != "" && c.mayBeForwardedTwice(l.task)
	keepsOrder := l.debounce != "" && l.group == "" // it cannot be retried behind a later push
	for _, run := range l.runs {
		t := place
		t.hold, t.stopped = run, l.stopped(run)
		t.until = c.heldUntil(run, t.stopped)
		t.rejoined = isResent || !keepsOrder && l.actions.between(0, run.got, is(adapters.Retry))
		g.runs = append(g.runs, t)
	}
	for _, a := range l.actions {
		if a.hastens() {
			g.hastened = append(g.hastened, a)
		}
	}
}

// noteDebounced keeps a debounced push, and tells whether it has left no trace.
func (c *checker) noteDebounced(root *task, arrived bool) (replaced bool) {
	d := entryOf(c.shared.debounced, root.queue+" "+root.group+" "+root.debounce)
	acts := c.actions[c.ids[root.name]].effective()
	for _, a := range acts {
		if a.cutsShort() || a.Action == adapters.Skip {
			d.servedUntil = max(d.servedUntil, a.ended)
		}
	}
	if c.holds[root.name] != nil || c.records[root.name] != nil {
		d.served = append(d.served, root.name)
		return false
	}
	c.noteRuns(life{task: root, actions: acts})
	if arrived {
		d.replaced = append(d.replaced, root.name)
		c.figures.uses["debounced pushes that were replaced"]++
	}
	return true
}

// mayFollow tells whether one push can have arrived after another.
func (c *checker) mayFollow(later, earlier string) bool {
	a, b := c.pushes[earlier], c.pushes[later]
	if a.began == b.began && b.answer == accepted {
		return rootOf(later) > rootOf(earlier)
	}
	arrivedBy := c.firstDelivery(later)
	if b.answer == accepted {
		arrivedBy = min(arrivedBy, b.answered)
	}
	return arrivedBy > a.began
}

func (c *checker) checkShared() {
	for name, g := range c.shared.groups {
		c.checkGroup(name, g)
	}
	for in, all := range c.shared.scopes {
		c.checkRoom(in, all)
	}
	for key, d := range c.shared.debounced {
		for _, name := range d.replaced {
			isServed := slices.ContainsFunc(d.served, func(other string) bool { return c.mayFollow(other, name) })
			if !isServed && d.servedUntil < c.pushes[name].began {
				c.report(stale, name, "of the pushes with the key %q, only the earlier ones %v ran", key, d.served)
			}
		}
	}
	for name, key := range c.shared.keys {
		c.checkRefusals(name, key)
	}
}

func (c *checker) checkRoom(in scope, all spans) {
	all.sort()
	var open spans
	for _, next := range all {
		open = slices.DeleteFunc(open, func(s span) bool { return s.to <= next.from })
		if len(open) >= in.room {
			c.report(in.breaks, next.task, "at %v, the room of %d in %s %q was taken by %v", next.from, in.room, in.kind, in.name, open)
		} else if open = append(open, next); len(open) == in.room && in.breaks == overLimit {
			c.figures.uses["runs that filled a limit"]++
		}
	}
}

// checkGroup sees that the runs of a group do not overlap, and that none comes after that of a later task.
func (c *checker) checkGroup(name string, g *group) {
	slices.SortFunc(g.runs, func(a, b groupRun) int { return cmp.Compare(a.got, b.got) })
	latest := make([]groupRun, len(g.runs)) // for each run, the one up to it that joined last
	for i, t := range g.runs {
		if t.stopped < t.until {
			resumed := g.hastened.during(t.stopped, t.until).first(action.hastens)
			t.until = min(t.until, cmp.Or(resumed.from, never))
		}
		c.shared.occupy(scope{disordered, 1, "group", name}, span{t.start, t.until, t.task})

		latest[i] = t
		if i > 0 && cmp.Or(cmp.Compare(latest[i-1].joinedAfter, t.joinedAfter), rootOf(latest[i-1].task)-rootOf(t.task)) > 0 {
			latest[i] = latest[i-1]
		}
		before := sort.Search(i, func(n int) bool { return g.runs[n].got >= t.asked })
		if before == 0 || t.rejoined {
			continue
		}
		other := latest[before-1]
		if other.joinedAfter > t.joinedBy || t.call != 0 && other.call == t.call && rootOf(other.task) > rootOf(t.task) {
			c.report(disordered, t.task, "it ran at %v, after task %s, which joined the group %q later", t.start, other.task, name)
		}
	}
}

func (f *figures) countFeatures(t *task) {
	for feature, used := range map[string]bool{
		"tasks in groups": t.group != "", "unique tasks": t.unique != "", "debounced tasks": t.debounce != "",
		"tasks in batches": t.job == batchJob, "tasks that wait for siblings": len(t.after) > 0, "large payloads": t.padding > 0,
	} {
		if used {
			f.uses[feature]++
		}
	}
}
