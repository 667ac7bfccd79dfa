package beanstalk

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// relist is how soon a worker sees the first task of a new profile.
	relist = time.Second

	firstGuess = 16
	maxGuess   = 1024
)

// lease is a delivery with its receipt.
type lease struct {
	delivery adapters.Delivery
	job
	holder *holder

	tally   adapters.Tally // as the body has it
	lost    int            // leases that only the server has counted
	renewed time.Time      // no later than the server's own start of the time to run

	ended   bool
	endedBy adapters.Verb
}

// fetch is a claim under way on one connection.
type fetch struct {
	*driver
	h *holder

	max   int
	tubes []string      // nil for all of the queue's
	block time.Duration // how long the reserve waits; then max is 1

	start  time.Time
	leases []*lease
}

func (d *driver) newFetch(claim adapters.Claim) (*fetch, error) {
	f := &fetch{driver: d, max: claim.Max}
	for _, profile := range claim.Profiles {
		tube, err := d.name.tube(profile)
		if err != nil {
			return nil, err
		}
		f.tubes = append(f.tubes, tube)
	}
	return f, nil
}

// begin asks for the first reserves. Their answers ask for the rest.
func (f *fetch) begin() {
	f.start = time.Now()
	if f.tubes != nil || f.start.Sub(f.h.listed) < relist {
		f.reserve()
		return
	}
	f.list(func(bool) { f.reserve() })
}

func (f *fetch) list(then func(changed bool)) {
	f.h.ask(listTubes, func(a answer) {
		if a.err != nil {
			return
		}
		before := f.h.tubes
		f.h.tubes, f.h.listed = f.name.among(a.tubes), f.start
		then(!slices.Equal(before, f.h.tubes))
	})
}

// reserve asks for a batch of jobs. A reserve that finds nothing costs the server
// as much as any other, so the size follows what recent batches found.
func (f *fetch) reserve() {
	tubes := f.tubes
	if tubes == nil {
		tubes = f.h.tubes
	}
	if f.block > 0 {
		tubes = append(slices.Clip(tubes), f.h.bell)
	}
	before, size := len(f.leases), min(f.max-len(f.leases), f.h.guess)
	cmd, take := reserve(tubes, f.block), f.take
	for range size {
		f.h.ask(cmd, take)
	}
	f.h.ask(statsServer, func(a answer) {
		if a.err != nil {
			return
		}
		f.h.redeliveries.observe(a.stats)
		for _, l := range f.leases[before:] {
			f.identify(l)
		}
		if f.block == 0 {
			f.proceed(size, len(f.leases)-before)
		}
	})
}

func (f *fetch) proceed(asked, found int) {
	if found == asked {
		if f.h.guess = min(max(f.h.guess, 4*found), maxGuess); len(f.leases) < f.max {
			f.reserve()
		}
		return
	}
	f.h.guess = found + 1
	if f.tubes == nil && f.h.listed != f.start {
		f.list(func(changed bool) {
			if changed {
				f.reserve()
			}
		})
	}
}

func (f *fetch) take(a answer) {
	if a.err != nil {
		return
	}
	if string(a.body) == f.h.bell {
		f.h.ask(remove(a.id), nil)
		return
	}
	l := &lease{job: job{id: a.id, body: a.body}, holder: f.h, renewed: f.start}
	l.delivery.Message, l.delivery.Err = f.decode(f.h.conn, &l.job)
	l.delivery.Receipt, l.tally = l, l.delivery.Tally
	f.leases = append(f.leases, l)
}

// identify learns a job's place and history, from the server only if it must.
func (f *fetch) identify(l *lease) {
	if f.format == nil && l.delivery.Err == nil {
		var err error
		l.place, err = f.placeFor(&l.delivery.Message, stampOf(l.body))
		// Only the server knows how long a task has waited, which counts towards its retry deadline.
		if err == nil && l.ttr > 0 && f.h.redeliveries.clears(&l.job) && l.tally.Retrying == 0 {
			l.delivery.Lease = l.ttr
			return
		}
	}
	f.h.ask(statsJob(l.id), func(a answer) {
		if a.err != nil {
			l.ended = true // it timed out meanwhile, and someone else has deleted it
			return
		}
		f.locate(&l.job, &l.delivery.Message, a.stats)
		f.h.redeliveries.learn(&l.job, a.stats)
		l.lost, l.delivery.Recovered = lostLeases(a.stats)
		l.delivery.Tally.Lost += l.lost
		l.delivery.Lease, l.delivery.Waited = l.ttr, a.stats.waited()
	})
}

func (f *fetch) deliveries() []*adapters.Delivery {
	if len(f.leases) == 0 {
		return nil
	}
	deliveries := make([]*adapters.Delivery, 0, len(f.leases))
	for _, l := range f.leases {
		if !l.ended {
			deliveries = append(deliveries, &l.delivery)
		}
	}
	return deliveries
}
