// This file compiles against commit 6eda182 only; see README.md.
package generate

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gobeanstalk "github.com/beanstalkd/go-beanstalk"
	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/limits"
	"github.com/slmq/go-slmq/internal/testserver"
	"github.com/slmq/go-slmq/internal/tracking"
)

const ages = 50 * 365 * 24 * time.Hour

type fixture struct {
	At     time.Time
	File   []byte
	Keys   []key
	Jobs   []job
	Tasks  []task // as the old code showed them
	Listed map[string][]string
	Rounds []round
}

type key struct {
	Name, Dump []byte
	TTL        time.Duration
}

type job struct {
	ID    uint64
	Stats map[string]string
	Body  []byte
}

type task struct {
	In string
	adapters.Task
}

// round is a retry of some tasks, and a worker that then runs all that it can.
type round struct {
	Retry    map[string][]string
	Ran      []string
	Statuses map[string]adapters.Status
}

// mortal makes a process seem to die: its broker or its store stops answering.
type mortal struct {
	mute    bool
	commits int // how many more succeed; negative for all
}

type mortalStore struct {
	adapters.Store
	*mortal
}

func (s mortalStore) Commit(ctx context.Context, txns []adapters.Txn) []error {
	if s.commits == 0 {
		return slices.Repeat([]error{adapters.ErrUnreachable}, len(txns))
	}
	s.commits--
	return s.Store.Commit(ctx, txns)
}

type mortalDriver struct {
	adapters.Driver
	adapters.Inspector
	*mortal
}

func (d mortalDriver) Send(ctx context.Context, messages []adapters.Message) []error {
	if d.mute {
		return slices.Repeat([]error{adapters.ErrUnreachable}, len(messages))
	}
	return d.Driver.Send(ctx, messages)
}

type process struct {
	*testing.T
	mortal
	store   adapters.Store
	queues  map[string]*tracking.Driver
	brokers []adapters.Broker
	pushed  [][2]string
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(errs ...error) {
	for _, err := range errs {
		if err != nil {
			panic(err)
		}
	}
}

func start(t *testing.T, adapter adapters.Adapter, url, beanstalkd string) *process {
	own := must(adapter.Connect(url, adapters.ConnectOptions{}))
	other := must(beanstalk.Adapter{}.Connect("beanstalk://"+beanstalkd, adapters.ConnectOptions{}))
	p := &process{T: t, mortal: mortal{commits: -1}, queues: map[string]*tracking.Driver{}, brokers: []adapters.Broker{own, other}}
	p.store = mortalStore{own.(adapters.Store), &p.mortal}
	history := adapters.History{Age: ages, Count: 10_000}
	for _, queue := range []string{"mail", "media", "bulk", "idle", "rated", "remote", "ordered", "remote-idle"} {
		broker, spec := own, adapters.QueueSpec{Name: queue, Lease: 2 * time.Second, History: history}
		switch queue {
		case "media":
			spec.Name = "prod {media}"
		case "remote", "ordered", "remote-idle":
			broker = other
		}
		inner := must(broker.Open(spec))
		p.queues[queue] = tracking.Wrap(mortalDriver{inner, adapters.Inspect(inner), &p.mortal}, tracking.Config{
			Queue: queue, Store: p.store, History: history, Logger: zap.NewNop(),
			Sibling: func(name string) (*tracking.Driver, error) { return p.queues[name], nil },
		})
	}
	return p
}

func (p *process) stop() {
	for _, b := range p.brokers {
		check(b.Close())
	}
}

// scene is one situation. Its tasks have a profile of its name, so that it claims no others.
type scene struct {
	*process
	queue, id string
}

func (p *process) scene(queue, name string) scene { return scene{p, queue, queue + "-" + name} }

func (s scene) message() adapters.Message {
	return adapters.Message{Job: "job", Profile: s.id, Payload: []byte(`"` + s.id + `"`), Metadata: map[string]string{"k": "v"}}
}

func (s scene) node(queue string, plan *adapters.Plan) *adapters.Node {
	n := &adapters.Node{Queue: queue, Message: s.message()}
	n.Plan = plan
	return n
}

func (s scene) children(n int) []adapters.Node {
	return slices.Repeat([]adapters.Node{*s.node(s.queue, nil)}, n)
}

func (s scene) tryPush(plan *adapters.Plan, edits ...func(*adapters.Message)) []error {
	m := s.message()
	m.ID, m.Plan = s.id, plan
	for _, edit := range edits {
		edit(&m)
	}
	s.pushed = append(s.pushed, [2]string{s.queue, m.ID})
	return s.queues[s.queue].Send(s.Context(), []adapters.Message{m})
}

func (s scene) push(plan *adapters.Plan, edits ...func(*adapters.Message)) scene {
	check(s.tryPush(plan, edits...)...)
	return s
}

func (s scene) take(lease time.Duration) *adapters.Delivery {
	claim := adapters.Claim{Max: 1, Profiles: []string{s.id}, Lease: lease, Wait: time.Second}
	return must(s.queues[s.queue].Exchange(s.Context(), nil, claim)).Deliveries[0]
}

func (s scene) run(settle adapters.Settle) scene {
	settle.Delivery, settle.Tally = s.take(time.Minute), adapters.Tally{Attempts: 1}
	check(must(s.queues[s.queue].Exchange(s.Context(), []adapters.Settle{settle}, adapters.Claim{Lease: time.Minute})).Errors...)
	return s
}

func (s scene) succeed() scene {
	return s.run(adapters.Settle{Verb: adapters.Done, Result: []byte("42")})
}
func (s scene) fail() scene { return s.run(adapters.Settle{Verb: adapters.Bury, Error: "broken"}) }

func (s scene) change(action adapters.Action, suffix string) scene {
	check(s.queues[s.queue].Change(s.Context(), adapters.Change{Action: action}, []string{s.id + suffix})...)
	return s
}

// changeHalf dies after the first 16 tasks, which is a tree's share of a change to many.
func (s scene) changeHalf(action adapters.Action) {
	ids := []string{s.id}
	for i := range 40 {
		ids = append(ids, "missing"+strconv.Itoa(i))
	}
	s.commits = 1
	s.queues[s.queue].Change(s.Context(), adapters.Change{Action: action}, ids)
	s.commits = -1
}

func large(m *adapters.Message) { m.Payload = []byte(`"` + strings.Repeat("x", 3000) + `"`) }

func (p *process) plainScenes(q string) {
	p.scene(q, "waiting").push(nil, func(m *adapters.Message) { m.Priority, m.Key, m.MaxAttempts = 7, "tenant", 3 })
	p.scene(q, "finished").push(nil, func(m *adapters.Message) { m.Awaited = true }).succeed()
	p.scene(q, "large").push(nil, large)
	p.scene(q, "delayed").push(nil, func(m *adapters.Message) { m.Delay = ages })
	p.scene(q, "failed").push(nil).fail()
	p.scene(q, "backoff").push(nil).run(adapters.Settle{Verb: adapters.Release, Delay: ages, Error: "later"})
	p.scene(q, "cancelled").push(nil).change(adapters.Cancel, "")
	p.scene(q, "deleted").push(nil).change(adapters.Delete, "")
	s := p.scene(q, "grown")
	s.push(nil).run(adapters.Settle{Verb: adapters.Done, Children: s.children(2)}).succeed()
}

func (p *process) treeScenes(q string) {
	full := func(s scene, n int) *adapters.Plan {
		return &adapters.Plan{Children: s.children(n), OnFinished: s.node(q, &adapters.Plan{Children: s.children(1)}), OnFailed: s.node(q, nil)}
	}
	s := p.scene(q, "fresh")
	plan := full(s, 1)
	plan.Children = append(plan.Children, *s.node("media", &adapters.Plan{Children: s.children(1)}), *s.node("remote", nil))
	large(&plan.Children[1].Message)
	s.push(plan, large)

	s = p.scene(q, "half")
	s.push(full(s, 3)).succeed().succeed()
	s = p.scene(q, "following")
	s.push(full(s, 1)).succeed().succeed().succeed()
	s = p.scene(q, "over")
	s.push(full(s, 1)).succeed().succeed().succeed().succeed()
	s = p.scene(q, "failing")
	s.push(full(s, 2)).succeed().fail()
	s = p.scene(q, "doomed")
	s.push(full(s, 2)).succeed().change(adapters.Delete, ".2")
	s = p.scene(q, "child-cancelled")
	s.push(full(s, 2)).change(adapters.Cancel, ".1")
	s = p.scene(q, "tree-deleted")
	s.push(full(s, 2)).succeed().fail().change(adapters.Delete, "")
	s = p.scene(q, "child-delayed")
	plan = full(s, 1)
	plan.Children[0].Delay = ages
	s.push(plan)

	p.scene(q, "unique").push(&adapters.Plan{Unique: "open"})
	p.scene(q, "unique-done").push(&adapters.Plan{Unique: "done"}).succeed()
	p.scene(q, "unique-failed").push(&adapters.Plan{Unique: "failed"}).fail()
	p.scene(q, "period").push(&adapters.Plan{Unique: "a/period", UniqueFor: ages}).succeed()
	p.scene(q, "period-deleted").push(&adapters.Plan{Unique: "rowless", UniqueFor: ages}).change(adapters.Delete, "")
}

// crashScenes come last, since a live worker would mend them within seconds.
func (p *process) crashScenes(q string) {
	s := p.scene(q, "unsent")
	s.push(&adapters.Plan{Children: s.children(20)})
	p.mute = true
	s.succeed()
	p.scene(q, "withdrawn").tryPush(&adapters.Plan{Unique: "withdrawn", UniqueFor: ages})
	p.mute = false

	s = p.scene(q, "half-retried")
	s.push(&adapters.Plan{Children: s.children(20)}).succeed()
	for range 20 {
		s.fail()
	}
	s.changeHalf(adapters.Retry)
	s = p.scene(q, "half-deleted")
	s.push(&adapters.Plan{Children: s.children(20)}).succeed().changeHalf(adapters.Delete)

	for i, name := range []string{"tentative", "tentative-keyed", "confirmed"} {
		p.commits = 1 + i
		p.mute = true
		p.scene(q, name).tryPush(&adapters.Plan{Unique: name})
	}
	p.commits = 1
	p.scene(q, "loser").tryPush(&adapters.Plan{Unique: "contested"})
	p.commits, p.mute = -1, false
	p.scene(q, "winner").push(&adapters.Plan{Unique: "contested"}, func(m *adapters.Message) { m.Delay = ages })

	p.scene(q, "running").push(nil).take(2 * time.Second)
	s = p.scene(q, "tree-running")
	s.push(&adapters.Plan{Children: s.children(1)}).take(2 * time.Second)
}

func (p *process) otherScenes() {
	var bulk []adapters.Message
	for i := range 520 {
		bulk = append(bulk, adapters.Message{ID: fmt.Sprint("bulk", 1000-i), Job: "job", Profile: adapters.DefaultProfile})
	}
	check(p.queues["bulk"].Send(p.Context(), bulk)...)

	s := p.scene("media", "alternating")
	s.push(&adapters.Plan{Children: slices.Repeat([]adapters.Node{*s.node("mail", nil), *s.node("media", nil)}, 35)})
	p.scene("media", "period").push(&adapters.Plan{Unique: "a/period", UniqueFor: ages})

	for _, q := range []string{"idle", "remote-idle"} {
		p.scene(q, "paused").push(nil)
		check(p.queues[q].Pause(p.Context(), true))
	}

	s = p.scene("remote", "parked").push(nil, large)
	check(p.queues["remote"].Park(p.Context(), "shelf", []*adapters.Delivery{s.take(time.Minute)})...)
	s = p.scene("remote", "parked-tree")
	s.push(&adapters.Plan{Children: s.children(1)})
	check(p.queues["remote"].Park(p.Context(), "shelf", []*adapters.Delivery{s.take(time.Minute)})...)

	rated := must(limits.Wrap(p.queues["rated"], p.store, "rated", limits.Rules{Queue: &limits.Rule{Limit: limits.Limit{Starts: 2, Period: ages}}}))
	for _, name := range []string{"first", "second", "third"} {
		p.scene("rated", name).push(nil)
	}
	started := must(rated.Exchange(p.Context(), nil, adapters.Claim{Max: 1, Lease: ages})).Deliveries
	if len(started) != 1 {
		p.Fatal(started)
	}

	check(p.store.Commit(p.Context(), []adapters.Txn{
		{Part: "schedule:nightly", Writes: []adapters.Write{{Name: "state", Value: []byte("last run")}}},
		{Part: "presence:mail", Writes: []adapters.Write{{Name: "worker:1", Value: []byte("alive"), TTL: ages, Index: "presence:mail"}}},
	})...)
}

// find returns every task of the scenes that can be found.
func (p *process) find(pushed [][2]string) (tasks []task) {
	for _, root := range pushed {
		for n, misses := 0, 0; misses < 5; n++ {
			id := strings.TrimSuffix(root[1]+"."+strconv.Itoa(n), ".0")
			if found, err := p.queues[root[0]].Find(p.Context(), id); err == nil {
				tasks = append(tasks, task{root[0], found})
			} else {
				misses++
			}
		}
	}
	return tasks
}

// drain runs tasks until none has come for longer than debts and leases last.
func (p *process) drain(quiet time.Duration) (ran []string) {
	for last := time.Now(); time.Since(last) < quiet; time.Sleep(20 * time.Millisecond) {
		for name, q := range p.queues {
			if name == "rated" {
				continue
			}
			claim := adapters.Claim{Max: 100, Lease: time.Minute}
			var settles []adapters.Settle
			for _, d := range must(q.Exchange(p.Context(), nil, claim)).Deliveries {
				ran, last = append(ran, fmt.Sprint(name, " ", d.ID, " ", len(d.Payload), " ", d.Follows)), time.Now()
				settles = append(settles, adapters.Settle{Delivery: d, Verb: adapters.Done})
			}
			check(must(q.Exchange(p.Context(), settles, adapters.Claim{Lease: time.Minute})).Errors...)
		}
	}
	slices.Sort(ran)
	return ran
}

func generate(t *testing.T, name string, adapter adapters.Adapter, url string, dump func(*fixture)) {
	beanstalkd := testserver.Beanstalkd(t).Addr
	p := start(t, adapter, url, beanstalkd)
	queues := []string{"mail", "remote", "ordered"}
	for _, q := range queues {
		p.plainScenes(q)
		p.treeScenes(q)
	}
	p.otherScenes()
	began := time.Now()
	for _, q := range queues {
		p.crashScenes(q)
	}
	if time.Since(began) > 4*time.Second {
		t.Fatal("too slow: the old code has begun to mend the crashes")
	}
	p.stop()
	time.Sleep(2 * time.Second) // the leases end

	f, pushed := fixture{At: time.Now(), Listed: map[string][]string{}}, p.pushed
	dump(&f)
	conn := must(gobeanstalk.Dial("tcp", beanstalkd))
	for id := range uint64(must(strconv.Atoi(must(conn.Stats())["total-jobs"])) + 1) {
		if stats, err := conn.StatsJob(id); err == nil {
			f.Jobs = append(f.Jobs, job{id, stats, must(conn.Peek(id))})
		}
	}

	p = start(t, adapter, url, beanstalkd)
	defer p.stop()
	f.Tasks = p.find(pushed)
	for _, q := range []string{"mail", "bulk"} {
		for query := (adapters.Query{Limit: 100, Order: adapters.Oldest}); ; {
			page := must(p.queues[q].List(t.Context(), query))
			for _, listed := range page.Tasks {
				f.Listed[q] = append(f.Listed[q], listed.ID)
			}
			if query.Cursor = page.Next; page.Next == "" {
				break
			}
		}
	}
	must(p.queues["remote"].Unpark(t.Context(), "shelf", 10))
	retry := map[string][]string{}
	for _, q := range queues {
		retry[q] = []string{q + "-failed", q + "-failing", q + "-child-cancelled", q + "-unique-failed"}
	}
	for _, r := range []round{{}, {Retry: retry}} {
		for q, ids := range r.Retry {
			check(p.queues[q].Change(t.Context(), adapters.Change{Action: adapters.Retry}, ids)...)
		}
		r.Ran, r.Statuses = p.drain(time.Duration(5-len(r.Retry))*time.Second), map[string]adapters.Status{}
		for _, found := range p.find(pushed) {
			r.Statuses[found.ID] = found.Status
		}
		f.Rounds = append(f.Rounds, r)
	}

	file := must(os.Create(filepath.Join(os.Getenv("OUT"), name+".json.gz")))
	packer := must(gzip.NewWriterLevel(file, gzip.BestCompression))
	check(json.NewEncoder(packer).Encode(f), packer.Close(), file.Close())
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "slmq.db")
	generate(t, "sqlite", sqlite.Adapter{}, "sqlite:"+path, func(f *fixture) { f.File = must(os.ReadFile(path)) })
}

func TestRedis(t *testing.T) {
	t.Parallel()
	addr := testserver.Redis(t).Addr
	generate(t, "redis", redis.Adapter{}, "redis://"+addr, func(f *fixture) {
		client, ctx := goredis.NewClient(&goredis.Options{Addr: addr}), t.Context()
		for _, name := range must(client.Keys(ctx, "*").Result()) {
			f.Keys = append(f.Keys, key{[]byte(name), must(client.Dump(ctx, name).Bytes()), max(client.PTTL(ctx, name).Val(), 0)})
		}
	})
}
