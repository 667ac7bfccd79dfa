//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/slmq"
)

const (
	retryDelay = 300 * time.Millisecond

	// nameKey is the metadata that tells a job which task it runs, so that the
	// payload is free to be any bytes.
	nameKey = "name"

	manyAttempts  = 1000
	accounts      = 500
	receiptSuffix = ".receipt"

	limitedJob, ratedJob, batchJob = "limited", "rated", "batch"
)

var (
	// A server that is merely slow must not cost a lease, since no fault would
	// explain that, and the full campaign's batches are large.
	usualLease = testapp.Scale(4*time.Second, 6*time.Second)

	queues = []string{"front", "back"}
	job    = slmq.Define[[]byte]("job")

	// The jobs by [task.job]. They all do the same, and differ in how a worker takes their tasks.
	jobs = map[string]slmq.Definition[[]byte]{
		"":         job,
		limitedJob: slmq.Define[[]byte](limitedJob),
		ratedJob:   slmq.Define[[]byte](ratedJob),
		batchJob:   slmq.Define[[]byte](batchJob, slmq.BatchSize(8), slmq.BatchWait(100*time.Millisecond)),
	}
)

// task is what the seed has in store for one task. A root's name is its number or its tick,
// and the others have their parent's with a suffix.
type task struct {
	name     string
	queue    string
	job      string // empty for the plain one
	payload  []byte
	padding  int // zeros that follow the payload
	delay    time.Duration
	duration time.Duration
	failures int  // attempts that fail before the last
	buries   bool // the last attempt buries it

	key, group string
	priority   int
	unique     string
	uniqueFor  time.Duration
	debounce   string // the delay is its quiet time
	maxDelay   time.Duration
	attempts   int // if faults use them up, too

	after      []*task // earlier siblings
	children   []*task
	spawns     bool // the job adds the children, rather than the push
	onFinished *task
	onFailed   *task
	onEnded    *task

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
	Rate int // see [plan]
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
		if w.hasTransfers() && r.IntN(3) == 0 {
			t.addTransfer(r)
		}
	}
	if !w.Store {
		root.children, root.spawns, root.onFinished, root.onFailed = nil, false, nil, nil
	}
	if n >= w.FirstMixed {
		w.mix(root, n)
	}
	w.fit(root)
	return root
}

func (w workload) hasTransfers() bool { return w.Transactions && !w.Outbox }

// longestRun is how long a job may take. A transfer may wait for accounts that a stalled worker has locked.
func (w workload) longestRun() time.Duration {
	if w.hasTransfers() {
		return txTimeout
	}
	return w.lease() + time.Second
}

// mixes tells whether a task may use what the last release lacks.
func (w workload) mixes(name string) bool {
	return rootOf(name) >= w.FirstMixed || strings.Contains(name, tickMark)
}

// fit suits a tree to the site's lease; and to a FIFO queue, which has no delays, and where every delivery uses an attempt.
func (w workload) fit(root *task) {
	if !w.Emulated {
		return
	}
	for _, t := range root.family() {
		if t.duration > usualLease {
			t.duration += w.lease() - usualLease
		}
		if w.FIFO && t.hasJob() {
			t.delay, t.attempts = 0, manyAttempts
			t.group = cmp.Or(t.group, fmt.Sprint("group-", crc32.ChecksumIEEE(t.payload)%16))
		}
	}
}

func (t *task) addTransfer(r *rand.Rand) {
	t.attempts = manyAttempts // faults fail its transactions
	from := r.IntN(accounts - 1)
	t.transfer = &transfer{from: from, to: from + 1 + r.IntN(accounts-1-from), amount: r.Int64N(2e6) - 1e6, failsLate: r.IntN(4) == 0}
	if r.IntN(4) == 0 {
		t.receipt = newTask(r, t.name+receiptSuffix, 0)
		t.receipt.delay = 0 // it would count from the push, and the checker knows only the commit
	}
}

// tree returns a root by its name.
func (w workload) tree(root string) *task {
	if strings.Contains(root, tickMark) {
		return w.tick(root)
	}
	return w.root(rootOf(root))
}

func (w workload) find(name string) *task {
	family := w.tree(rootName(name)).family()
	return family[slices.IndexFunc(family, func(t *task) bool { return t.name == name })]
}

func rootName(name string) string {
	root, _, _ := strings.Cut(name, ".")
	return root
}

func rootOf(name string) int {
	n, _ := strconv.Atoi(rootName(name)) // a name that is no number counts as task 0, which no producer pushes
	return n
}

func newTask(r *rand.Rand, name string, levels int) *task {
	t := &task{name: name, queue: queues[r.IntN(len(queues))], payload: make([]byte, 1+r.IntN(1<<r.IntN(12)))}
	for i := range t.payload {
		t.payload[i] = byte(r.Uint32())
	}
	switch luck := r.IntN(1000); {
	case luck < 2:
		t.duration = usualLease + time.Second // it needs its renewals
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
	t.buries = r.IntN(50) == 0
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

func (t *task) String() string {
	words := []string{t.name, "in", t.queue, t.job, t.key, t.group, t.unique, t.debounce}
	for _, sibling := range t.after {
		words = append(words, "after", sibling.name)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (t *task) hasJob() bool { return t.job != adapters.GraphJob }

func (t *task) isPushedAsTree() bool {
	return len(t.children) > 0 && !t.spawns || t.onFinished != nil || t.onEnded != nil
}

// below returns the children, the follow-ups and the receipt.
func (t *task) below() []*task {
	all := append(slices.Clip(t.children), t.onFinished, t.onFailed, t.onEnded, t.receipt)
	return slices.DeleteFunc(all, func(next *task) bool { return next == nil })
}

// family returns the task and all below it.
func (t *task) family() []*task {
	all := []*task{t}
	for _, next := range t.below() {
		all = append(all, next.family()...)
	}
	return all
}

func (t *task) wholePayload() []byte { return slices.Concat(t.payload, make([]byte, t.padding)) }

func (t *task) compose() slmq.Task {
	options := []slmq.Option{slmq.Metadata(nameKey, t.name), slmq.InQueue(t.queue)}
	if t.uniqueFor > 0 {
		options = append(options, slmq.UniqueFor(t.unique, t.uniqueFor))
	} else if t.unique != "" {
		options = append(options, slmq.Unique(t.unique))
	}
	for _, sibling := range t.after {
		options = append(options, slmq.After(sibling.name))
	}
	if t.onFinished != nil {
		options = append(options, slmq.OnFinished(t.onFinished.compose()), slmq.OnFailed(t.onFailed.compose()))
	}
	if t.onEnded != nil {
		options = append(options, slmq.OnEnded(t.onEnded.compose()))
	}
	if !t.hasJob() {
		return slmq.Graph(t.composeChildren()...).With(options...)
	}
	if len(t.children) > 0 && !t.spawns {
		options = append(options, slmq.Children(t.composeChildren()...))
	}
	return jobs[t.job].Task(t.wholePayload(), append(options, t.jobOptions()...)...)
}

// jobOptions returns the options that a task without a job cannot have.
func (t *task) jobOptions() (options []slmq.Option) {
	add := func(wanted bool, option slmq.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	add(t.debounce == "", slmq.Delay(t.delay))
	add(t.debounce != "", slmq.Debounce(t.debounce, t.delay))
	add(t.maxDelay > 0, slmq.MaxDelay(t.maxDelay))
	add(t.attempts > 0, slmq.Attempts(t.attempts))
	add(t.priority != 0, slmq.Priority(t.priority))
	add(t.key != "", slmq.Key(t.key))
	add(t.group != "", slmq.Group(t.group))
	return options
}

// composeChildren names the children if any of them waits for another.
func (t *task) composeChildren() []slmq.Task {
	composed := composeAll(t.children)
	if slices.ContainsFunc(t.children, func(child *task) bool { return len(child.after) > 0 }) {
		for i, child := range t.children {
			composed[i] = composed[i].With(slmq.Name(child.name))
		}
	}
	return composed
}

func composeAll(tasks []*task) (composed []slmq.Task) {
	for _, t := range tasks {
		composed = append(composed, t.compose())
	}
	return composed
}
