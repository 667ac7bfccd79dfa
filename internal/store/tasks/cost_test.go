package tasks_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
)

// cost is what a process asks of its store.
type cost struct {
	calls, rowsRead int
	commands        int // that Redis runs, those of scripts included
}

type countingStore struct {
	adapters.Store
	*cost
}

func (s countingStore) Table(queue string, history adapters.History) adapters.Table {
	return countingTable{s.Store.Table(queue, history), s.cost}
}

type countingTable struct {
	adapters.Table
	*cost
}

func (t countingTable) Insert(ctx context.Context, insertions []adapters.Insertion) []error {
	t.calls++
	return t.Table.Insert(ctx, insertions)
}

func (t countingTable) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	t.calls++
	return t.Table.Exchange(ctx, settles, claim)
}

func (t countingTable) Read(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	t.calls, t.rowsRead = t.calls+1, t.rowsRead+len(ids)
	return t.Table.Read(ctx, ids, whole)
}

// measure returns the cost of what a new process does.
func (w *world) measure(do func(*process)) (c cost) {
	p := w.start()
	p.store = countingStore{p.store, &c}
	before := w.commands()
	do(p)
	c.commands = w.commands() - before
	return c
}

func (w *world) commands() (sum int) {
	for _, server := range w.redisNodes {
		node := goredis.NewClient(&goredis.Options{Addr: server})
		n, err := strconv.Atoi(node.InfoMap(w.Context(), "stats").Item("Stats", "total_commands_processed"))
		w.must(err)
		w.must(node.Close())
		sum += n
	}
	return sum
}

func TestCostGrowsInStepWithTheTree(t *testing.T) {
	size := 120
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		size = 3000
	}
	shapes := map[string]func(n int) adapters.Node{
		"Wide": wideTree,
		"Families": func(n int) adapters.Node {
			return task("a", "root", slices.Repeat([]adapters.Node{task("b", "child", task("a", "leaf"))}, n/2)...)
		},
		"Deep": func(n int) adapters.Node { // as many chains, ten times as long
			chains := size / 15
			return task("a", "root", slices.Repeat([]adapters.Node{chain(n / chains)}, chains)...)
		},
	}
	maps.Copy(shapes, map[string]func(int) adapters.Node{"Fans": fans, "Chains": func(n int) adapters.Node { return chains(n, size/15) }})
	onEveryStore(t, func(t *testing.T, s servers) {
		moreCommands := 12
		if len(s.redisNodes) > 1 {
			moreCommands *= 2 // a worker and the test both flush each outbox, and may both read all of a long one
		}
		for name, shape := range shapes {
			t.Run(name, func(t *testing.T) {
				small, large := costOfLife(newWorld(t, s), shape(size)), costOfLife(newWorld(t, s), shape(10*size))
				if large.calls > 12*small.calls || large.rowsRead > 12*small.rowsRead || large.commands > moreCommands*small.commands {
					t.Errorf("%d tasks cost %+v, and ten times as many %+v", size, small, large)
				}
			})
		}
	})
}

// costOfLife pushes a tree, works it, and lets it expire. On the way it checks the cost of listing it.
func costOfLife(w *world, tree adapters.Node) cost {
	var root string
	life := w.measure(func(p *process) {
		root = p.push(tree)
		p.drain()
	})
	w.equal("the root's status", w.observer.find(root).Status, adapters.Finished)

	var listed int
	listing := w.measure(func(p *process) { listed = len(p.list("a", adapters.Query{Tree: root, Limit: 100})) })
	if listing.calls > listed+1 || listing.rowsRead > 7*listed { // each page reads a few pages ahead
		w.Errorf("listing %d tasks cost %+v", listed, listing)
	}
	life.commands += w.measure(func(*process) { w.expectNothingLeft() }).commands
	return life
}

func TestPushSettleAndProgressCostOneCallEach(t *testing.T) {
	w := onSQLite(t).world
	tree := wideTree(1000)
	tree.Plan.Unique = "key"
	var root string
	w.equal("a push", w.measure(func(p *process) { root = p.push(tree) }), cost{calls: 1})
	success := attempt.Done(w.observer.claim("a", 1)[0])
	w.equal("a success", w.measure(func(p *process) { p.must(p.settle("a", success)) }), cost{calls: 1})
	w.equal("the root's progress", w.measure(func(p *process) { p.find(root) }), cost{calls: 1, rowsRead: 1})
}
