//go:build unix

package chaos

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// bug is a planted bug. Each afflicts its own share of the tasks that are pushed, and spares their descendants.
type bug int

const (
	dropsPush bug = iota
	acksUnrun
	ignoresDelay
	altersPayload
	deliversTwice
	losesLease
	noBug
)

var bugs = map[bug]struct {
	name   string
	breaks rule
}{
	dropsPush:     {"drops a push", lost},
	acksUnrun:     {"acknowledges without running", lost},
	ignoresDelay:  {"ignores a delay", early},
	altersPayload: {"alters a payload", altered},
	deliversTwice: {"delivers twice", repeated},
	losesLease:    {"loses a lease for no reason", unexplained},
}

func bugOf(name string) bug { return bug(rootOf(name)) % (noBug + 1) }

func afflicts(m *adapters.Message) bug {
	if strings.Contains(m.Metadata[nameKey], ".") {
		return noBug
	}
	return bugOf(m.Metadata[nameKey])
}

// The faults go on meanwhile, and must not serve as excuses.
func TestTheCheckerFindsPlantedBugs(t *testing.T) {
	t.Parallel()
	h := runCampaign(t, sqliteSite(t), plan{seed: 1, tasks: 600, faults: 3, rate: 80, producers: 1, workers: 2, slots: 10, firstMixed: neverMixed, buggy: true})
	violations, _ := check(h)
	found := map[bug]int{}
	for _, v := range violations {
		b := bugOf(v.task)
		if b == noBug || v.task == "" {
			t.Errorf("no planted bug causes this: %s", h.describe(v))
		} else if v.rule == bugs[b].breaks {
			found[b]++
		}
	}
	for b, planted := range bugs {
		t.Logf("an adapter that %s: %d times %q", planted.name, found[b], planted.breaks)
		if found[b] == 0 {
			t.Errorf("the checker passes an adapter that %s", planted.name)
		}
	}
}

// txBug is a planted bug in how the application uses its transactions. Each afflicts its own share of the roots.
type txBug int

const (
	skipsComplete txBug = iota // the job commits its transfer, and leaves the success to the worker
	pushesOutsideTx
	noTxBug
)

func txBugOf(name string) txBug { return txBug(rootOf(name)) % (noTxBug + 1) }

func (a *app) has(b txBug, name string) bool { return a.Buggy && txBugOf(name) == b }

// splitByBug returns the roots that a producer pushes in its transaction, and those that it pushes beside it.
func (a *app) splitByBug(roots []*task) (inside, outside []*task) {
	for _, root := range roots {
		if a.has(pushesOutsideTx, root.name) {
			outside = append(outside, root)
		} else {
			inside = append(inside, root)
		}
	}
	return inside, outside
}

func TestTheCheckerFindsPlantedBugsInTransactions(t *testing.T) {
	t.Parallel()
	h := runCampaign(t, postgresSite(t), plan{seed: 1, tasks: 600, faults: 3, rate: 80, producers: 2, workers: 2, slots: 10, firstMixed: neverMixed, buggy: true})
	violations, _ := check(h)
	found, unbalanced := map[txBug]int{}, false
	for _, v := range violations {
		switch b := txBugOf(v.task); {
		case v.task == "" && v.rule == misbooked:
			unbalanced = true
		case v.task == "" || b == noTxBug:
			t.Errorf("no planted bug causes this: %s", h.describe(v))
		case v.rule == misbooked:
			found[b]++
		}
	}
	for b, name := range map[txBug]string{skipsComplete: "commits without Complete", pushesOutsideTx: "pushes outside its transaction"} {
		t.Logf("an application that %s: %d times %q", name, found[b], misbooked)
		if found[b] == 0 {
			t.Errorf("the checker passes an application that %s", name)
		}
	}
	if !unbalanced {
		t.Error("the checker passes the balances")
	}
}

// buggyAdapter has the bugs that suit its workload.
type buggyAdapter struct {
	adapters.Adapter
	workload workload
}

func (a buggyAdapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	broker, err := a.Adapter.Connect(url, options)
	if err != nil {
		return nil, err
	}
	return buggyBroker{broker, broker.(adapters.Store), a.workload, new(sync.Map)}, nil
}

type buggyBroker struct {
	adapters.Broker
	adapters.Store
	workload  workload
	debounced *sync.Map
}

func (b buggyBroker) Table(queue string, history adapters.History) adapters.Table {
	if b.workload.isMixed() {
		return carelessTable{b.Store.Table(queue, history), b.debounced}
	}
	return buggyTable{b.Store.Table(queue, history)}
}

type buggyTable struct{ adapters.Table }

func (t buggyTable) Insert(ctx context.Context, insertions []adapters.Insertion) (errs []error) {
	for i, insertion := range insertions {
		insertion.Rows = slices.Clone(insertion.Rows)
		switch m := &insertion.Rows[0].Message; afflicts(m) {
		case dropsPush:
			continue
		case ignoresDelay:
			m.Delay = 0
		case altersPayload:
			m.Payload = slices.Clone(m.Payload)
			m.Payload[0] ^= 1
		}
		errs = batch.Set(errs, len(insertions), i, batch.First(t.Table.Insert(ctx, []adapters.Insertion{insertion})))
	}
	return errs
}

func (t buggyTable) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	const mark = "once" // left as the task's error, so that it is mistreated only once
	settles = slices.Clone(settles)
	var disowned []int
	for i, s := range settles {
		if b := afflicts(&s.Delivery.Message); (b == deliversTwice || b == losesLease) && s.Verb == adapters.Done && s.Delivery.Error != mark {
			settles[i] = adapters.Settle{Delivery: s.Delivery, Verb: adapters.Release, Tally: s.Delivery.Tally, Error: mark}
			if b == losesLease {
				disowned = append(disowned, i)
			}
		}
	}
	reply, err := t.Table.Exchange(ctx, settles, claim)
	for _, i := range disowned {
		reply.Errors = batch.Set(reply.Errors, len(settles), i, adapters.ErrLeaseLost)
	}
	reply.Deliveries = slices.DeleteFunc(reply.Deliveries, func(delivery *adapters.Delivery) bool {
		if afflicts(&delivery.Message) != acksUnrun {
			return false
		}
		_, err := t.Table.Exchange(ctx, []adapters.Settle{{Delivery: delivery, Verb: adapters.Done}}, adapters.Claim{Lease: claim.Lease})
		return err == nil
	})
	return reply, err
}
