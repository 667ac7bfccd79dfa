package encryption_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	m.Run()
}

func allAdapters() []adapters.Adapter {
	return []adapters.Adapter{redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}
}

// secret repeats a word whose length is no multiple of three, so base64 has it at every alignment.
var secret = strings.Repeat("PlantedSecret", 20)

// hasSecret looks for the secret as it is, and under one or two layers of base64 or hex.
func hasSecret(data []byte) bool {
	forms := []string{secret[:12]}
	for range 2 {
		for _, form := range forms {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(form[:12])), hex.EncodeToString([]byte(form)))
		}
	}
	return slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(data, []byte(form)) })
}

// site knows every place where a queue can store a byte: the files of a directory, and all that was sent to servers.
type site struct {
	t       *testing.T
	dir     string
	proxies map[string]*testserver.Proxy
	found   map[string]bool // the places that have had the secret
}

func (s *site) watch(place string, server *testserver.Server) (addr string) {
	s.proxies[place] = testserver.NewProxy(s.t, server.Addr)
	s.proxies[place].Record()
	return s.proxies[place].Addr
}

func (s *site) sqlite(place string) string { return "sqlite:" + filepath.Join(s.dir, place+".db") }

// search is called between the steps too, since files are deleted and overwritten.
func (s *site) search() {
	for place, proxy := range s.proxies {
		if hasSecret(proxy.Requests()) {
			s.found[place] = true
		}
	}
	files := os.DirFS(s.dir)
	expect.NoError(s.t, fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, "-shm") || strings.HasSuffix(path, ".db") {
			return nil // to close one of these would drop SQLite's locks; a database this small is all in its log
		}
		if data, _ := fs.ReadFile(files, path); hasSecret(data) {
			s.found[path[:strings.IndexAny(path, "./")]] = true
		}
		return nil
	}))
}

// step is the payload of each task.
type step struct {
	Do     string
	Secret string
}

var secretJob = slmq.Define[step]("job", slmq.Backoff(time.Millisecond), slmq.KeepResult())

func secretTask(do string, options ...slmq.Option) slmq.Task {
	return secretJob.Task(step{do, secret}, options...)
}

// runStep buries a task that does not get the secret in every way that it should.
func runStep(ctx context.Context, p step) error {
	run := slmq.Current(ctx)
	got, err := p.Secret, error(nil)
	switch p.Do {
	case "fail once":
		if run.Attempt() == 1 {
			return errors.New("once more")
		}
	case "add a child":
		err = run.AddChildren(ctx, secretTask("read the parent"))
	case "read the parent":
		got, err = slmq.ParentResult[string](ctx)
	case "read a sibling":
		got, err = slmq.Result[string](ctx, "first")
	}
	if err == nil && !strings.HasPrefix(got, secret) {
		err = errors.New("the secret has not arrived")
	}
	if err != nil {
		return slmq.Bury(err)
	}
	return run.SetResult(secret)
}

// scenario uses queues, with the secret in every payload and result.
type scenario struct {
	places    string // that have the secret if nothing is encrypted
	configure func(*site) queuemanager.Config
	run       func(*site, *rig.Rig)
}

func TestNoStoredByteHasTheSecret(t *testing.T) {
	database, moto := testserver.Postgres(t), testserver.Moto(t)
	postgresURL := func(s *site) string {
		return testserver.PostgresURL(s.watch("postgres", database)) + "&schema=s" + hex.EncodeToString(randomKey()[:8])
	}
	redisURL := func(s *site) string { return "redis://" + s.watch("redis", testserver.Redis(s.t)) }
	for name, test := range map[string]scenario{
		"SQLite":   {"sqlite", func(s *site) queuemanager.Config { return queuemanager.Config{URL: s.sqlite("sqlite")} }, useEveryFeature},
		"Redis":    {"redis", func(s *site) queuemanager.Config { return queuemanager.Config{URL: redisURL(s)} }, useEveryFeature},
		"Postgres": {"postgres", func(s *site) queuemanager.Config { return queuemanager.Config{URL: postgresURL(s)} }, useEveryFeature},
		"beanstalkd, a store and blobs": {"beanstalkd blobs redis", func(s *site) queuemanager.Config {
			return queuemanager.Config{
				URL: "beanstalk://" + s.watch("beanstalkd", testserver.Beanstalkd(s.t)), Store: redisURL(s),
				Defaults: queuemanager.QueueConfig{Offload: filepath.Join(s.dir, "blobs")},
			}
		}, useEveryFeature},
		"SQS and a store": {"sqs store", func(s *site) queuemanager.Config {
			return queuemanager.Config{
				URL: "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + s.watch("sqs", moto), Store: s.sqlite("store"),
			}
		}, useEveryFeature},
		"a spool": {"redis spool", func(s *site) queuemanager.Config {
			return queuemanager.Config{URL: redisURL(s), Defaults: queuemanager.QueueConfig{Fallback: s.sqlite("spool")}}
		}, pushInAnOutage},
		"an outbox": {"postgres redis", func(s *site) queuemanager.Config {
			return queuemanager.Config{URL: redisURL(s), Defaults: queuemanager.QueueConfig{Outbox: postgresURL(s)}}
		}, pushInATransaction},
		"transactions": {"postgres", func(s *site) queuemanager.Config { return queuemanager.Config{URL: postgresURL(s)} }, completeInATransaction},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, "the places with the secret, unencrypted", test.placesWithSecret(t, nil), test.places)
			expect.Equal(t, "the places with the secret", test.placesWithSecret(t, encryptWith(newKey())), "")
		})
	}
}

func (test scenario) placesWithSecret(t *testing.T, encrypt *queuemanager.EncryptConfig) string {
	s := &site{t: t, dir: t.TempDir(), proxies: map[string]*testserver.Proxy{}, found: map[string]bool{}}
	config := test.configure(s)
	config.Defaults.Encrypt = encrypt
	suffix := hex.EncodeToString(randomKey()[:4]) // the runs share an emulator
	config.Queues = map[string]queuemanager.QueueConfig{"a": {Name: "a" + suffix}, "b": {Name: "b" + suffix}}
	if encrypt != nil {
		config.Queues["b"] = queuemanager.QueueConfig{Name: "b" + suffix, Encrypt: encryptWith(newKey())}
	}
	test.run(s, rig.New(t, config, queuemanager.Options{Adapters: allAdapters()}))
	s.search()
	return strings.Join(slices.Sorted(maps.Keys(s.found)), " ")
}

// finish works the tasks, and checks that each gives its result.
func (s *site) finish(r *rig.Rig, job slmq.JobFunc[step], ids ...string) {
	s.search()
	worker := r.Start(slmq.Handle(secretJob, job), "a", "b")
	for _, id := range ids {
		task, err := r.Pusher().Queue("a").Wait(s.t.Context(), id)
		expect.NoError(s.t, err)
		result, err := slmq.ResultOf[string](task)
		expect.NoError(s.t, err)
		expect.Equal(s.t, "the result", result, secret)
	}
	expect.NoError(s.t, worker.Shutdown(s.t.Context()))
}

// treeOverTwoQueues has children that read results from the other queue.
func treeOverTwoQueues() slmq.Task {
	return secretTask("add a child", slmq.OnFinished(secretTask("")), slmq.Children(
		secretTask("read the parent", slmq.Name("first"), slmq.InQueue("b")),
		secretTask("read a sibling", slmq.After("first")),
	))
}

func useEveryFeature(s *site, r *rig.Rig) {
	ids, err := r.Pusher().Queue("a").PushTasks(s.t.Context(),
		secretTask(""), secretTask("fail once"), secretTask("", slmq.Unique("k")), secretTask("", slmq.Group("g")),
		secretJob.Task(step{Secret: strings.Repeat(secret, 300)}), treeOverTwoQueues())
	expect.NoError(s.t, err)

	for range 2 { // the second replaces the first's payload
		id, err := r.Pusher().Queue("a").PushTask(s.t.Context(), secretTask("", slmq.Debounce("d", time.Millisecond)))
		expect.NoError(s.t, err)
		ids = append(ids, id)
	}

	scheduler, err := r.Schedules()
	expect.NoError(s.t, err)
	yearly := schedules.Schedule{Name: "yearly", Cron: "@yearly", Queue: "a", Task: treeOverTwoQueues()}
	expect.NoError(s.t, scheduler.Put(s.t.Context(), yearly))
	scheduled, err := scheduler.Run(s.t.Context(), "yearly")
	expect.NoError(s.t, err)

	s.finish(r, runStep, append(ids, scheduled)...)
}

func pushInAnOutage(s *site, r *rig.Rig) {
	s.proxies["redis"].Refuse()
	ids, err := r.Pusher().Queue("a").PushTasks(s.t.Context(), secretTask(""), treeOverTwoQueues())
	expect.NoError(s.t, err)
	s.search()
	s.proxies["redis"].Resume()
	s.awaitForwarding(r, ids)
	s.finish(r, runStep, ids...)
}

func (s *site) awaitForwarding(r *rig.Rig, ids []string) {
	expect.Eventually(s.t, "the tasks are forwarded", func() bool {
		task, err := r.Pusher().Queue("a").Status(s.t.Context(), ids[len(ids)-1])
		return err == nil && !task.DueAt.IsZero()
	})
}

func (s *site) transact(ctx context.Context, do func(slmq.Tx) error) error {
	conn, err := pgx.Connect(ctx, testserver.PostgresURL(s.proxies["postgres"].Addr))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return do(postgres.Tx(tx)) })
}

func (s *site) pushInTx(r *rig.Rig, tasks ...slmq.Task) (ids []string) {
	expect.NoError(s.t, s.transact(s.t.Context(), func(tx slmq.Tx) (err error) {
		ids, err = r.Pusher().InTx(tx).Queue("a").PushTasks(s.t.Context(), tasks...)
		return err
	}))
	return ids
}

func pushInATransaction(s *site, r *rig.Rig) {
	ids := s.pushInTx(r, secretTask(""), treeOverTwoQueues())
	s.awaitForwarding(r, ids)
	s.finish(r, runStep, ids...)
}

func completeInATransaction(s *site, r *rig.Rig) {
	s.finish(r, func(ctx context.Context, p step) error {
		if err := runStep(ctx, p); err != nil {
			return err
		}
		return s.transact(ctx, func(tx slmq.Tx) error { return slmq.Current(ctx).Complete(ctx, tx) })
	}, s.pushInTx(r, secretTask(""), treeOverTwoQueues())...)
}
