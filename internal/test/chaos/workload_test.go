//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/slmq"
)

const (
	retryDelay = 300 * time.Millisecond

	// nameKey is the metadata that tells a job which task it runs, so that the
	// payload is free to be any bytes.
	nameKey = "name"

	accounts      = 500
	receiptSuffix = ".receipt"
)

var (
	// A server that is merely slow must not cost a lease, since no fault would
	// explain that, and the full campaign's batches are large.
	lease = testapp.Scale(4*time.Second, 6*time.Second)

	queues = []string{"front", "back"}
	job    = slmq.Define[[]byte]("job")
)

// task is what the seed has in store for one task. A root's name is its number,
// and the others have their parent's with a suffix.
type task struct {
	name     string
	queue    string
	payload  []byte
	delay    time.Duration
	duration time.Duration
	failures int  // attempts that fail before the last
	doomed   bool // the last attempt buries it

	children   []*task
	spawns     bool // the job adds the children, rather than the push
	onFinished *task
	onFailed   *task

	transfer *transfer // made in the transaction that completes the task
	receipt  *task     // pushed in that transaction
}

// transfer moves an amount, which may be negative. It goes to the higher account, so that all lock them in one order.
type transfer struct {
	from, to  int
	amount    int64
	failsLate bool // the job returns an error after its commit, which must change nothing
}

// workload is a seed, from which every process derives the same tasks.
type workload struct {
	Seed uint64
	features

	// FirstMixed is the first root that may use more than the last release has. Those before it are the tasks
	// that the release's own campaign derives from the seed, and an operator leaves them alone.
	FirstMixed int
}

// pushPlan is how a producer carries out an order.
type pushPlan struct {
	inTx, rollsBack bool
	staysOpen       time.Duration
}

func (w workload) pushPlan(firstRoot int) pushPlan {
	r := rand.New(rand.NewPCG(^w.Seed, uint64(firstRoot)))
	return pushPlan{inTx: w.Transactions && r.IntN(2) == 0, rollsBack: r.IntN(4) == 0, staysOpen: between(r, 0, 100*time.Millisecond)}
}

func (w workload) root(n int) *task {
	r := rand.New(rand.NewPCG(w.Seed, uint64(n)))
	levels := 0
	if r.IntN(10) == 0 {
		levels = 2
	}
	root := newTask(r, strconv.Itoa(n), levels)
	root.queue = queues[0]
	for _, t := range root.family() {
		if w.Transactions && r.IntN(3) == 0 {
			t.addTransfer(r)
		}
	}
	return root
}

func (t *task) addTransfer(r *rand.Rand) {
	from := r.IntN(accounts - 1)
	t.transfer = &transfer{from: from, to: from + 1 + r.IntN(accounts-1-from), amount: r.Int64N(2e6) - 1e6, failsLate: r.IntN(4) == 0}
	if r.IntN(4) == 0 {
		t.receipt = newTask(r, t.name+receiptSuffix, 0)
		t.receipt.delay = 0 // it would count from the push, and the checker knows only the commit
	}
}

func (w workload) find(name string) *task {
	family := w.root(rootOf(name)).family()
	return family[slices.IndexFunc(family, func(t *task) bool { return t.name == name })]
}

func rootOf(name string) int {
	number, _, _ := strings.Cut(name, ".")
	n, _ := strconv.Atoi(number) // a name that is none counts as task 0, which is never pushed
	return n
}

func newTask(r *rand.Rand, name string, levels int) *task {
	t := &task{name: name, queue: queues[r.IntN(len(queues))], payload: make([]byte, 1+r.IntN(1<<r.IntN(12)))}
	for i := range t.payload {
		t.payload[i] = byte(r.Uint32())
	}
	switch luck := r.IntN(1000); {
	case luck < 2:
		t.duration = lease + time.Second // it needs its renewals
	case luck < 100:
		t.duration = between(r, 50*time.Millisecond, 250*time.Millisecond)
	case luck < 500:
		t.duration = between(r, 0, 10*time.Millisecond)
	}
	if r.IntN(7) == 0 {
		t.delay = between(r, 100*time.Millisecond, 3*time.Second)
	}
	if r.IntN(10) == 0 {
		t.failures = 1 + r.IntN(2)
	}
	t.doomed = r.IntN(50) == 0
	if levels > 0 {
		t.grow(r, levels)
	}
	return t
}

func (t *task) grow(r *rand.Rand, levels int) {
	for i := range 1 + r.IntN(4) {
		t.children = append(t.children, newTask(r, fmt.Sprint(t.name, ".", i), r.IntN(levels)))
	}
	t.spawns = r.IntN(3) == 0
	if r.IntN(2) == 0 {
		t.onFinished, t.onFailed = newTask(r, t.name+".finished", 0), newTask(r, t.name+".failed", 0)
	}
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

// family returns the task and all below it, follow-ups and receipts included.
func (t *task) family() []*task {
	if t == nil {
		return nil
	}
	all := []*task{t}
	for _, next := range append(slices.Clip(t.children), t.onFinished, t.onFailed, t.receipt) {
		all = append(all, next.family()...)
	}
	return all
}

// stored counts the descendants that exist before the task has succeeded.
func (t *task) stored() (n int64) {
	if t.spawns {
		return 0
	}
	for _, child := range t.children {
		n += 1 + child.stored()
	}
	return n
}

func (t *task) compose() slmq.Task {
	options := []slmq.Option{slmq.Metadata(nameKey, t.name), slmq.InQueue(t.queue), slmq.Delay(t.delay)}
	if t.transfer != nil {
		options = append(options, slmq.Attempts(1000)) // faults fail its transactions
	}
	if len(t.children) > 0 && !t.spawns {
		options = append(options, slmq.Children(composeAll(t.children)...))
	}
	if t.onFinished != nil {
		options = append(options, slmq.OnFinished(t.onFinished.compose()), slmq.OnFailed(t.onFailed.compose()))
	}
	return job.Task(t.payload, options...)
}

func composeAll(tasks []*task) (composed []slmq.Task) {
	for _, t := range tasks {
		composed = append(composed, t.compose())
	}
	return composed
}
