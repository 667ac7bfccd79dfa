package migrate_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	gobeanstalk "github.com/beanstalkd/go-beanstalk"
	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const ages = 50 * 365 * 24 * time.Hour

// fixture is what testdata/generate_test.go wrote with the code of version 1.
type fixture struct {
	At   time.Time
	File []byte
	Keys []struct {
		Name, Dump []byte
		TTL        time.Duration
	}
	Jobs []struct {
		ID    uint64
		Stats map[string]string
		Body  []byte
	}
	Tasks []struct {
		In string
		adapters.Task
	}
	Listed map[string][]string
	Rounds []struct {
		Retry    map[string][]string
		Ran      []string
		Statuses map[string]adapters.Status
	}
}

func readFixture(t *testing.T, name string) (f fixture) {
	file, err := os.Open(filepath.Join("testdata", name+".json.gz"))
	expect.NoError(t, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	expect.NoError(t, err)
	expect.NoError(t, json.NewDecoder(unpacked).Decode(&f))
	return f
}

// site is a store that holds a fixture.
type site struct {
	fixture
	path   string                  // of SQLite's file
	client goredis.UniversalClient // or else of Redis

	// restore puts the old data back.
	restore func()

	// connect returns the broker of a new process. It calls step before each transaction or command.
	connect func(options adapters.ConnectOptions, step func()) adapters.Broker
}

func eachSite(t *testing.T, test func(*testing.T, *site)) {
	for name, newSite := range map[string]func(*testing.T) *site{"sqlite": sqliteSite, "redis": redisSite, "cluster": clusterSite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t))
		})
	}
}

func sqliteSite(t *testing.T) *site {
	s, began := &site{fixture: readFixture(t, "sqlite")}, time.Now()
	s.restore = func() {
		s.path = filepath.Join(t.TempDir(), "slmq.db")
		expect.NoError(t, os.WriteFile(s.path, s.File, 0o600))
	}
	s.connect = func(options adapters.ConnectOptions, step func()) adapters.Broker {
		clock := func() time.Time {
			step()
			return s.At.Add(time.Since(began))
		}
		return connect(t, sqlite.Adapter{Clock: clock}, "sqlite:"+s.path, options)
	}
	s.restore()
	return s
}

func redisSite(t *testing.T) *site {
	addr := testserver.Redis(t).Addr
	return newRedisSite(t, func() goredis.UniversalClient { return goredis.NewClient(&goredis.Options{Addr: addr}) })
}

func clusterSite(t *testing.T) *site {
	addrs := []string{testserver.RedisCluster(t)[0].Addr}
	return newRedisSite(t, func() goredis.UniversalClient { return goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: addrs}) })
}

func newRedisSite(t *testing.T, newClient func() goredis.UniversalClient) *site {
	s := &site{fixture: readFixture(t, "redis"), client: newClient()}
	t.Cleanup(func() { _ = s.client.Close() })
	s.restore = func() {
		s.eachNode(t, func(ctx context.Context, node *goredis.Client) error { return node.FlushAll(ctx).Err() })
		_, err := s.client.Pipelined(t.Context(), func(pipe goredis.Pipeliner) error {
			for _, key := range s.Keys {
				pipe.Restore(t.Context(), string(key.Name), key.TTL, string(key.Dump))
			}
			return nil
		})
		expect.NoError(t, err)
	}
	s.connect = func(options adapters.ConnectOptions, step func()) adapters.Broker {
		client := newClient()
		client.AddHook(beforeScripts(step))
		t.Cleanup(func() { _ = client.Close() })
		return connect(t, redis.Adapter{Client: client}, "redis:", options)
	}
	s.restore()
	return s
}

func (s *site) eachNode(t *testing.T, do func(context.Context, *goredis.Client) error) {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		expect.NoError(t, cluster.ForEachMaster(t.Context(), do))
	} else {
		expect.NoError(t, do(t.Context(), s.client.(*goredis.Client)))
	}
}

type beforeScripts func()

func (beforeScripts) DialHook(next goredis.DialHook) goredis.DialHook { return next }
func (beforeScripts) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (step beforeScripts) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		if cmd.Name() == "evalsha" {
			step()
		}
		return next(ctx, cmd)
	}
}

func connect(t *testing.T, adapter adapters.Adapter, url string, options adapters.ConnectOptions) adapters.Broker {
	broker, err := adapter.Connect(url, options)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = broker.Close() })
	return broker
}

// options are those of a process that knows the queue "ordered", but not the name that "media" has in the store.
func options(t *testing.T) adapters.ConnectOptions {
	return adapters.ConnectOptions{
		Warn: func(message string) { t.Error(message) },
		StoreQueue: func(queue string) (string, error) {
			if queue == "ordered" {
				return "outbox/ordered", nil
			}
			return queue, nil
		},
	}
}

var tables = map[string]string{
	"mail": "mail", "media": "prod {media}", "bulk": "bulk", "idle": "idle", "rated": "rated",
	"remote": "remote", "remote-idle": "remote-idle", "ordered": "outbox/ordered",
}

// restoreJobs returns a beanstalkd that has the fixture's jobs under their old ids.
func (s *site) restoreJobs(t *testing.T) string {
	addr := testserver.Beanstalkd(t).Addr
	conn, err := gobeanstalk.Dial("tcp", addr)
	expect.NoError(t, err)
	defer conn.Close()
	for _, job := range s.Jobs {
		number := func(name string) int {
			n, _ := strconv.Atoi(job.Stats[name])
			return n
		}
		var delay time.Duration
		if job.Stats["state"] == "delayed" {
			delay = time.Duration(number("time-left")) * time.Second
		}
		for id := uint64(0); id < job.ID; {
			id, err = gobeanstalk.NewTube(conn, job.Stats["tube"]).Put(job.Body, uint32(number("pri")), delay, time.Minute)
			expect.NoError(t, err)
			if id < job.ID {
				expect.NoError(t, conn.Delete(id))
			}
		}
		if job.Stats["state"] == "buried" {
			_, err := conn.ReserveJob(job.ID)
			expect.NoError(t, err)
			expect.NoError(t, conn.Bury(job.ID, uint32(number("pri"))))
		}
	}
	return addr
}

type queue interface {
	adapters.Driver
	adapters.Inspector
}

// open returns the fixture's queues as a process of today has them.
func (s *site) open(t *testing.T, own adapters.Broker) map[string]queue {
	other := connect(t, beanstalk.Adapter{}, "beanstalk://"+s.restoreJobs(t), adapters.ConnectOptions{})
	store, history, queues := own.(adapters.Store), adapters.History{Age: ages, Count: 10_000}, map[string]queue{}
	sibling := func(name string) (tasks.Sibling, error) { return tasks.Sibling{Table: tables[name]}, nil }
	for name, table := range tables {
		if !slices.Contains([]string{"remote", "remote-idle", "ordered"}, name) {
			queues[name] = tasks.New(tasks.Config{Store: store, Queue: name, Table: table, History: history, Sibling: sibling})
			continue
		}
		driver, err := other.Open(adapters.QueueSpec{Name: name, Lease: time.Minute})
		expect.NoError(t, err)
		config := mirror.Config{Broker: driver, Store: store, Queue: name, History: history, Sibling: sibling, Logger: zap.NewNop()}
		if name == "ordered" {
			config.Format = envelope.Format{} // any format of its own gives a queue an outbox
		}
		mirrored := mirror.New(config)
		t.Cleanup(func() { _ = mirrored.Close() })
		queues[name] = mirrored
	}
	return queues
}

// drain runs tasks until so many have run and no more are due, and describes them as the generator does.
func drain(t *testing.T, queues map[string]queue, expected int) (ran []string) {
	for deadline, idle := time.Now().Add(10*time.Second), 0; idle < 3 || len(ran) < expected && time.Now().Before(deadline); idle++ {
		for name, q := range queues {
			if name == "rated" {
				continue
			}
			reply, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 600, Lease: time.Minute})
			expect.NoError(t, err)
			var settles []adapters.Settle
			for _, d := range reply.Deliveries {
				ran, idle = append(ran, fmt.Sprint(name, " ", d.ID, " ", len(d.Payload), " ", d.Follows)), 0
				settles = append(settles, adapters.Settle{Delivery: d, Verb: adapters.Done})
			}
			reply, err = q.Exchange(t.Context(), settles, adapters.Claim{Lease: time.Minute})
			expect.NoError(t, err)
			expect.NoError(t, batch.First(reply.Errors))
		}
	}
	slices.Sort(ran)
	return ran
}

// differences returns the lines that only one side has, a repeated one as often as it is in excess.
func differences(got, want []string) (lines []string) {
	counts := map[string]int{}
	for _, line := range got {
		counts[line]++
	}
	for _, line := range want {
		counts[line]--
	}
	for line, n := range counts {
		if n != 0 {
			lines = append(lines, fmt.Sprintf("%+d %s\n", n, line))
		}
	}
	slices.Sort(lines)
	return lines
}

// contents describes every row and key of a migrated store that its own queues list.
func contents(t *testing.T, broker adapters.Broker) (lines []string) {
	for _, name := range []string{"mail", "prod {media}", "bulk", "idle", "remote", "ordered", "outbox/ordered"} {
		table := broker.(adapters.Store).Table(name, adapters.History{})
		stats, err := table.Stats(t.Context())
		expect.NoError(t, err)
		lines = append(lines, fmt.Sprint(name, stats.Counts, stats.Paused))
		for query := (adapters.Query{Limit: adapters.MaxPage, Order: adapters.Oldest}); ; {
			rows, next, err := table.List(t.Context(), query)
			expect.NoError(t, err)
			for _, r := range rows {
				lines = append(lines, fmt.Sprint(name, " ", r.ID, r.State, r.Waits, r.Counters, r.Links, r.Unique, r.Tally, r.PushedAt.UnixMicro()))
			}
			if query.Cursor = next; next == "" {
				break
			}
		}
	}
	return lines
}
