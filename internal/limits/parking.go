package limits

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/txn"
)

const (
	// parkTime bounds a call that parks. Its shelf is kept for twice as long.
	parkTime = 30 * time.Second

	// travelTime is how long room is saved for a task that was sent back.
	travelTime = 5 * time.Second

	// shelfPoll is how often a shelf is looked at when no ending task prompts it.
	shelfPoll = time.Second

	maxUnpark = 100
)

// label is the job and key of one task on a shelf, from which follows the gate
// of them all under the rules of the day.
type label struct {
	Name string `json:"name"`
	Job  string `json:"job"`
	Key  string `json:"key,omitempty"`
}

// shelf is the record of the tasks that are parked behind one gate by one party. It is written
// before they are parked, and deleted only when none can be left.
type shelf struct {
	label
	Party string `json:"party"`
	Tasks int    `json:"tasks"` // a crash may leave it too high until the shelf is empty
	Out   amount `json:"out"`   // sent back, and not seen since
	Next  stamp  `json:"next"`  // when to look again

	Parking map[string]stamp `json:"parking,omitempty"` // errands that are adding tasks, until when
	Last    string           `json:"last"`              // the last errand that added any
}

func (d *driver) shelfName(g gate) string {
	return "shelf\n" + d.party() + "\t" + g.queue.name + "\t" + g.job.name
}

// visit is a reason to look at a shelf.
type visit struct {
	gate    gate
	arrived int  // deliveries, which may be those that were sent back
	prompt  bool // something has happened, so it need not be due
}

func (d *driver) visits(deliveries []*adapters.Delivery, freed map[gate]bool, due []label) map[string]visit {
	if d.parker == nil {
		return nil
	}
	visits := map[string]visit{}
	for _, l := range due {
		visits[l.Name] = visit{gate: d.rules.gate(d.queue, l.Job, l.Key)}
	}
	add := func(g gate, arrived int) {
		if g != (gate{}) {
			name := d.shelfName(g)
			visits[name] = visit{g, visits[name].arrived + arrived, true}
		}
	}
	for g := range freed {
		add(g, 0)
	}
	for _, delivery := range deliveries {
		add(d.gateOf(delivery), 1)
	}
	return visits
}

// errand is what to do at a shelf once its record says so.
type errand struct {
	label
	id     string
	park   []*adapters.Delivery
	unpark int
	alone  bool   // no other errand was adding tasks
	last   string // the shelf's, when the errand began

	sent  int
	empty bool
}

func (d *driver) planErrands(tx *txn.Tx, b books, visits map[string]visit, held []*adapters.Delivery) (errands []*errand) {
	if len(visits) == 0 {
		return nil
	}
	parks := map[string][]*adapters.Delivery{}
	for _, delivery := range held {
		name := d.shelfName(d.gateOf(delivery))
		parks[name] = append(parks[name], delivery)
	}
	for name, v := range visits {
		s, e := load[shelf](tx, name), &errand{id: newID(), park: parks[name]}
		if len(e.park) > 0 {
			s.label, s.Party = label{name, e.park[0].Job, e.park[0].Key}, b.party
		}
		if s.Name == "" {
			continue // nothing is parked
		}
		if v.prompt || s.dueFor(b.party, v.gate) <= b.now {
			s.plan(e, v, b)
			s.put(tx, d.queue)
		}
		d.look.within(s.dueFor(b.party, v.gate).since(b.now))
		if len(e.park) > 0 || e.unpark > 0 {
			errands = append(errands, e)
		}
	}
	return errands
}

// dueFor gives a shelf's own party the first look, since only it can use its turn.
func (s *shelf) dueFor(party string, g gate) stamp {
	if s.Party == party || g == (gate{}) {
		return s.Next
	}
	return s.Next.add(shelfPoll)
}

// plan enters an errand's tasks, and saves room for those that it is to send back.
func (s *shelf) plan(e *errand, v visit, b books) {
	maps.DeleteFunc(s.Parking, func(_ string, until stamp) bool { return until <= b.now })
	e.alone = len(s.Parking) == 0
	if len(e.park) > 0 {
		if s.Parking == nil {
			s.Parking = map[string]stamp{}
		}
		s.Parking[e.id], s.Last = b.now.add(2*parkTime), e.id
		s.Tasks += len(e.park)
	}
	e.label, e.last = s.label, s.Last

	if s.Out.N -= v.arrived; s.Out.N < 0 || s.Out.Until <= b.now {
		s.Out = amount{}
	}
	room, closed := b.room(v.gate.scopes())
	if e.unpark = min(max(room-s.Out.N, 0), maxUnpark); e.unpark > 0 {
		s.Out = amount{s.Out.N + e.unpark, b.now.add(travelTime)}
	}
	switch {
	case room > s.Out.N:
		s.Next = b.now
	case s.Tasks > 0 && closed < turnTime && s.Party == b.party && b.askTurn(v.gate.scopes()):
		s.Next = b.now.add(pollEvery)
	case closed >= turnTime:
		s.Next = b.now.add(closed - shelfPoll) // in time to ask for a turn
	default:
		s.Next = b.now.add(cmp.Or(closed, shelfPoll))
	}
}

func (s *shelf) put(tx *txn.Tx, queue string) {
	due := max(s.Next.since(stampOf(tx.Now)), 0)
	tx.Put(adapters.Write{Name: s.Name, Value: encode(s), Index: shelfIndex(queue), Due: due})
}

// runErrands returns the deliveries that it could not park.
func (d *driver) runErrands(ctx context.Context, errands []*errand) (left []*adapters.Delivery, err error) {
	if len(errands) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, parkTime)
	defer cancel()
	var reads []string
	for _, e := range errands {
		reads = append(reads, e.Name)
		if len(e.park) > 0 {
			for i, failure := range d.parker.Park(ctx, e.Name, e.park) {
				if failure != nil {
					left, err = append(left, e.park[i]), failure
				}
			}
		}
		if e.unpark > 0 {
			sent, failure := d.parker.Unpark(ctx, e.Name, e.unpark)
			e.sent, e.empty, err = sent, failure == nil && sent < e.unpark, cmp.Or(failure, err)
		}
	}
	errs := txn.Run(ctx, d.store, txn.Job{Part: partition, Reads: reads, Do: func(tx *txn.Tx) error {
		for _, e := range errands {
			d.closeErrand(tx, e)
		}
		return nil
	}})
	return left, errors.Join(err, batch.First(errs))
}

func (d *driver) closeErrand(tx *txn.Tx, e *errand) {
	s := load[shelf](tx, e.Name)
	if e.empty && e.alone && s.Last == e.last {
		tx.Put(adapters.Write{Name: e.Name, Delete: true})
		return
	}
	s.label = e.label // the record is gone if this worker was held up for long
	delete(s.Parking, e.id)
	s.Tasks = max(s.Tasks-e.sent, 0)
	s.Out.N = max(s.Out.N-(e.unpark-e.sent), 0)
	if e.sent < e.unpark {
		s.Next = stampOf(tx.Now).add(shelfPoll)
	}
	s.put(tx, d.queue)
}
