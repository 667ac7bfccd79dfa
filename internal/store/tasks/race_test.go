package tasks_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/testapp"
)

// The simulation makes one call at a time. Here producers, workers and operators call at once, on
// a few trees, so that a store whose transactions overlap has them meet on the same rows.
func TestCallsThatOverlapLeaveTheStoreConsistent(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		r := &race{world: newWorld(t, s), succeeded: map[string]bool{}, deletedFrom: map[string]bool{}}
		r.history.Count = 5
		end := time.Now().Add(testapp.Scale(3*time.Second, time.Minute))
		var all sync.WaitGroup
		for _, act := range []func(*racer){
			(*racer).produce, (*racer).produce, (*racer).meddle, (*racer).meddle,
			(*racer).work, (*racer).work, (*racer).work, (*racer).work, (*racer).work, (*racer).work,
		} {
			racer := r.newRacer()
			all.Go(func() {
				for time.Now().Before(end) && !t.Failed() {
					act(racer)
				}
			})
		}
		all.Wait()
		time.Sleep(raceLease)
		r.checkCounts()
		r.checkStuckCounters()
		r.finish()
		r.checkCounts()
		r.expectNothingLeft()
		r.checkCounts()
	})
}

// raceLease is so short that some leases run out while their holders settle them.
const raceLease = 50 * time.Millisecond

var raceLimits = &adapters.Limits{Digest: "race", Jobs: map[string]*adapters.Rule{
	"limited": {Name: "limited", Limit: adapters.Limit{Running: 2}},
}}

// race is what the racers share. Only the test's own goroutine may end the test.
type race struct {
	*world
	racers int

	mu          sync.Mutex
	recent      []target        // the tasks that operators aim at
	succeeded   map[string]bool // by id
	deletedFrom map[string]bool // by the id of the root
	backlog     int             // pushes since a worker last found nothing to do
}

type target struct{ queue, id string }

func rootID(id string) string {
	root, _, _ := strings.Cut(id, ".")
	return root
}

func (r *race) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *race) aimAt(t target) {
	r.locked(func() { r.recent = append(r.recent[max(len(r.recent)-20, 0):], t) })
}

func (r *race) noteSuccess(id string) {
	r.locked(func() {
		if r.succeeded[id] {
			r.Errorf("%s has succeeded twice", id)
		}
		r.succeeded[id] = true
	})
}

// allow fails the test at an error that is none of those that a race explains.
func (r *race) allow(err error, explained ...error) {
	r.Helper()
	if err != nil && !slices.ContainsFunc(explained, func(target error) bool { return errors.Is(err, target) }) {
		r.Error(err)
	}
}

// racer is a process that does one thing over and over.
type racer struct {
	*race
	process   *process
	drivers   map[string]*tasks.Driver
	queueName string    // that it works on
	app       *pgx.Conn // for the application's transactions, on Postgres
	settles   []adapters.Settle
}

func (r *race) newRacer() *racer {
	r.racers++
	a := &racer{race: r, process: r.start(), queueName: queues[r.racers%len(queues)], drivers: map[string]*tasks.Driver{}}
	for _, queue := range queues {
		a.drivers[queue] = a.process.queue(queue)
	}
	if r.postgresURL != "" {
		var err error
		a.app, err = pgx.Connect(r.Context(), r.postgresURL)
		r.must(err)
		r.Cleanup(func() { _ = a.app.Close(context.Background()) })
	}
	return a
}

func anyOf[T any](choices ...T) T { return choices[rand.IntN(len(choices))] }

func oneIn(n int) bool { return rand.IntN(n) == 0 }

func randomTree(levels int) adapters.Node {
	n := task(anyOf(queues...), anyOf("plain", "plain", "limited", "grows"))
	if levels == 0 {
		return n
	}
	n.Plan = &adapters.Plan{}
	for i := range 1 + rand.IntN(4) {
		child := randomTree(rand.IntN(levels))
		child.Name = strconv.Itoa(i)
		for _, sibling := range n.Plan.Children {
			if oneIn(3) {
				child.After = append(child.After, sibling.Name)
			}
		}
		n.Plan.Children = append(n.Plan.Children, child)
	}
	if oneIn(4) {
		n.Job = adapters.GraphJob
	}
	if oneIn(2) {
		n.Plan.OnEnded = new(randomTree(0))
	}
	if oneIn(3) {
		n.Plan.OnFinished, n.Plan.OnFailed = new(randomTree(0)), new(randomTree(0))
	}
	return n
}

var errRollBack = errors.New("a planned rollback")

// inTx runs a transaction of the application, and rolls some back.
func (a *racer) inTx(do func(adapters.Tx) error) error {
	return pgx.BeginFunc(a.Context(), a.app, func(tx pgx.Tx) error {
		err := do(postgres.Tx(tx))
		time.Sleep(rand.N(3 * time.Millisecond))
		if err == nil && oneIn(4) {
			return errRollBack
		}
		return err
	})
}

func (a *racer) produce() {
	time.Sleep(time.Millisecond)
	tree := randomTree(anyOf(0, 1, 2))
	if tree.Plan != nil && oneIn(2) {
		tree.Plan.Unique = anyOf("one", "two", "three")
	}
	a.locked(func() {
		if a.backlog < 4 {
			a.backlog++
			tree.ID = a.newID()
		}
	})
	if tree.ID == "" {
		return
	}
	a.aimAt(target{tree.Queue, tree.ID})
	if a.app == nil || oneIn(2) {
		a.allow(a.process.send(tree), adapters.ErrDuplicate)
		return
	}
	a.allow(a.inTx(func(tx adapters.Tx) error {
		return batch.First(a.drivers[tree.Queue].InTx(tx).Send(a.Context(), []adapters.Message{tree.Message}))
	}), adapters.ErrDuplicate, errRollBack)
}

func (a *racer) work() {
	claim := adapters.Claim{Max: 1 + rand.IntN(4), Lease: raceLease, Limits: anyOf(nil, raceLimits)}
	reply, err := a.drivers[a.queueName].Exchange(a.Context(), a.settles, claim)
	a.allow(err)
	var next []adapters.Settle
	for i, s := range a.settles {
		refusal := batch.At(reply.Errors, i)
		switch {
		case errors.Is(refusal, adapters.ErrUnreachable): // a row or the database was locked for long; a worker repeats it too
			next = append(next, s)
		case err != nil || refusal != nil:
			a.allow(refusal, adapters.ErrLeaseLost, adapters.ErrCancelled)
		case s.Verb == adapters.Renew:
			next = append(next, a.execute(s.Delivery)...)
		case s.Verb == adapters.Done:
			a.noteSuccess(s.Delivery.ID)
		}
	}
	for _, d := range reply.Deliveries {
		a.aimAt(target{a.queueName, d.ID})
		next = append(next, a.execute(d)...)
	}
	if a.settles = next; len(reply.Deliveries) == 0 {
		a.locked(func() { a.backlog = max(a.backlog-1, 0) })
		time.Sleep(time.Millisecond)
	}
}

// execute returns the settle for a delivery, or none as after a crash.
func (a *racer) execute(d *adapters.Delivery) []adapters.Settle {
	s := attempt.Done(d)
	if d.Job == "grows" && strings.Count(d.ID, ".") < 2 {
		s.Children = []adapters.Node{task("a", "plain"), task("b", "limited")}
		if oneIn(2) {
			s.Children[0].Name, s.Children[1].After = "first", []string{"first"}
		}
	}
	switch {
	case oneIn(20):
		return nil
	case oneIn(8):
		s = adapters.Settle{Delivery: d, Verb: adapters.Renew}
	case oneIn(8):
		s = attempt.Bury(d)
	case oneIn(8):
		s = attempt.End(d, adapters.Release)
		s.Delay, s.Error = rand.N(10*time.Millisecond), "try again"
	case a.app != nil && oneIn(3):
		return a.complete(s)
	}
	return []adapters.Settle{s}
}

// complete makes a success in a transaction. What the worker says after that must not matter.
func (a *racer) complete(s adapters.Settle) []adapters.Settle {
	err := a.inTx(func(tx adapters.Tx) error { return s.Delivery.Completer.CompleteInTx(a.Context(), tx, s) })
	a.allow(err, adapters.ErrLeaseLost, adapters.ErrCancelled, errRollBack)
	if err == nil {
		a.noteSuccess(s.Delivery.ID)
	}
	return anyOf(nil, []adapters.Settle{attempt.Bury(s.Delivery)}, []adapters.Settle{attempt.End(s.Delivery, adapters.Release)})
}

func (a *racer) meddle() {
	time.Sleep(time.Millisecond)
	change := adapters.Change{Action: anyOf(adapters.Retry, adapters.Retry, adapters.Retry, adapters.Cancel, adapters.Edit, adapters.Skip)}
	if oneIn(40) {
		change.Action = adapters.Delete
	}
	if change.Action == adapters.Edit {
		change.Priority, change.Profile = new(rand.Int32N(3)), new(anyOf(profiles...))
	}
	queue := anyOf(queues...)
	var ids []string
	a.locked(func() {
		for _, t := range a.recent {
			if t.queue != queue || !oneIn(4) || slices.Contains(ids, t.id) {
				continue
			}
			ids = append(ids, t.id)
			if change.Action == adapters.Delete {
				a.deletedFrom[rootID(t.id)] = true
			}
		}
	})
	for _, err := range a.drivers[queue].Change(a.Context(), change, ids) {
		a.allow(err, adapters.ErrWrongStatus, adapters.ErrNotFound, adapters.ErrDuplicate)
	}
}

// checkCounts compares the counts of a store that is at rest with its lists.
func (r *race) checkCounts() {
	r.Helper()
	for _, queue := range queues { // a store may need a claim to notice that a lease has run out
		_, err := r.observer.queue(queue).Exchange(r.Context(), nil, adapters.Claim{Max: 1, Profiles: []string{"unused"}, Lease: lease})
		r.must(err)
	}
	r.flushOutboxes()
	for _, queue := range queues {
		want := adapters.NewStats()
		for _, listed := range r.observer.list(queue, adapters.Query{Limit: adapters.MaxPage}) {
			want.Add(listed.Profile, listed.Status, 1)
		}
		r.equal("the counts of "+queue, r.observer.stats(queue).Counts, want.Counts)
	}
}

// checkStuckCounters compares, at rest, what each row has counted with the rows that are stuck.
func (r *race) checkStuckCounters() {
	r.Helper()
	var rows []adapters.Row
	keep := func(row *adapters.Row) bool {
		rows = append(rows, *row)
		return true
	}
	for _, queue := range queues {
		driver := r.observer.queue(queue)
		for _, listed := range r.observer.list(queue, adapters.Query{Limit: adapters.MaxPage}) {
			if listed.Parent == "" && !r.deletedFrom[rootID(listed.ID)] {
				top, err := driver.Lookup(r.Context(), []string{listed.ID}, false)
				r.must(err)
				keep(&top[0])
				r.must(driver.Descendants(r.Context(), &top[0], keep))
			}
		}
	}
	stuck := map[adapters.Signal]map[string]int{adapters.AddStuckOpen: {}, adapters.AddStuckWait: {}}
	for _, row := range rows {
		for _, link := range row.Links {
			counts := stuck[link.On[adapters.OnStuck]]
			for number := link.First; number <= link.Last && counts != nil && row.IsStuck(); number++ {
				counts[link.ID(number)]++
			}
		}
	}
	for _, row := range rows {
		r.equal("the stuck children and dependencies of "+row.ID,
			[]int{row.StuckOpen, row.StuckWaits}, []int{stuck[adapters.AddStuckOpen][row.ID], stuck[adapters.AddStuckWait][row.ID]})
	}
}

// finish retries and works until every task has finished. A tree that has lost a task never can, and is deleted.
func (r *race) finish() {
	var unfinished []string
	for {
		r.observer.drain()
		before := unfinished
		unfinished = nil
		for _, queue := range queues {
			for _, t := range r.observer.list(queue, adapters.Query{Limit: adapters.MaxPage}) {
				if t.Status == adapters.Finished {
					continue
				}
				unfinished = append(unfinished, t.ID+" is "+string(t.Status))
				if t.Parent != "" {
					continue
				}
				action := adapters.Retry
				if r.deletedFrom[rootID(t.ID)] {
					action = adapters.Delete
				}
				r.allow(r.observer.change(queue, action, t.ID), adapters.ErrWrongStatus, adapters.ErrNotFound, adapters.ErrDuplicate)
			}
		}
		if unfinished == nil || slices.Equal(unfinished, before) {
			r.equal("the tasks that never finish", unfinished, []string(nil))
			return
		}
	}
}
