package tracking_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
	"github.com/slmq/go-slmq/internal/batch"
)

func TestCostGrowsInStepWithTheTree(t *testing.T) {
	t.Parallel()
	size := 300
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		size = 9900
	}
	shapes := map[string]func(size int) adapters.Node{
		"wide": func(size int) adapters.Node {
			return task("root", slices.Repeat([]adapters.Node{task("leaf")}, size)...)
		},
		"deep": func(n int) adapters.Node { // as many chains, ten times as long
			chains := max(size/99, 10)
			return task("root", slices.Repeat([]adapters.Node{chain(n / chains)}, chains)...)
		},
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			small, large := cost(t, shape(size)), cost(t, shape(10*size))
			t.Logf("%d tasks: %+v; ten times as many: %+v", size, small, large)
			if large.records > 12*small.records || large.bytes > 12*small.bytes || large.gets+large.commits > 12*(small.gets+small.commits) {
				t.Error("the larger tree cost over twelve times as much")
			}
		})
	}
}

// cost pushes a tree, works it, lists it and lets it expire.
func cost(t *testing.T, tree adapters.Node) (u usage) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		id := p.push(tree)
		ran := 0
		for settles := []adapters.Settle{}; ran == 0 || len(settles) > 0; {
			reply, err := p.a.Exchange(w.Context(), settles, adapters.Claim{Max: 10, Lease: lease})
			must(w.T, err)
			must(w.T, batch.First(reply.Errors))
			settles = settles[:0]
			for _, d := range reply.Deliveries {
				settles, ran = append(settles, done(d)), ran+1
			}
		}
		p.expect(id, adapters.Finished)
		equal(w.T, "tasks listed", len(p.list(adapters.Query{Tree: id, Limit: adapters.MaxPage})), ran)
		time.Sleep(w.history.Age)
		for range 1 + ran/1000 {
			p.take("a")
		}
		equal(w.T, "records", w.store.keys(), nil)
		u = w.store.used()
	})
	return u
}

func TestExchangeAndProgressDoBoundedWork(t *testing.T) {
	t.Parallel()
	inWorld(t, false, func(w *world) {
		p := w.start()
		id := p.push(task("root", slices.Repeat([]adapters.Node{task("leaf")}, 3000)...))
		d := p.take("a", "root")[0]
		w.store.used()
		must(w.T, p.settle("a", done(d)))
		if records := w.store.used().records; records > 1500 {
			w.Errorf("one exchange moved %d records", records)
		}
		p.expect(id, adapters.Success)
		equal(w.T, "records read for the progress", w.store.used().records, 1)
	})
}

func TestManyChildrenCanBeAddedToABusyTree(t *testing.T) {
	t.Parallel()
	inWorld(t, false, func(w *world) {
		slow, busy := w.start(), w.start()
		id := slow.push(task("root", task("grower"), task("reporter")))
		slow.run("a", "root")
		grower, reporter := slow.claim("a", 1)[0], busy.claim("a", 1)[0]

		w.store.perWrite = 100 * time.Microsecond
		ctx, stop := context.WithCancel(w.Context())
		defer stop()
		go func() {
			for i := 0; backoff.Sleep(ctx, 20*time.Millisecond); i++ {
				_ = busy.settle("a", renew(reporter, float64(1+i%9)/10))
			}
		}()
		deadline, cancel := context.WithTimeout(ctx, lease)
		defer cancel()
		reply, err := slow.a.Exchange(deadline, []adapters.Settle{done(grower, slices.Repeat([]adapters.Node{task("leaf")}, 600)...)}, adapters.Claim{Lease: lease})
		must(w.T, errors.Join(err, batch.First(reply.Errors)))
		equal(w.T, "children", slow.find(id+".1").Children, 600)
		stop()
		time.Sleep(lease) // for the other worker to end its call
	})
}
