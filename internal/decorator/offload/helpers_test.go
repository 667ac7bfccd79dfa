package offload_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/decorator/offload"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const limit = 40_000

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

// small is a real queue with a low limit, which a test can interfere with.
type small struct {
	adapters.Driver
	adapters.Inspector
	beforeSend func() error
	sent       []string
}

func (s *small) Send(ctx context.Context, messages []adapters.Message) (errs []error) {
	for i, m := range messages {
		var err error
		if len(m.Payload) > limit {
			err = &adapters.TooLargeError{Size: len(m.Payload), Limit: limit}
		} else if s.beforeSend != nil {
			err = s.beforeSend()
		}
		if err == nil {
			s.sent = append(s.sent, m.ID)
			err = batch.First(s.Driver.Send(ctx, messages[i:i+1]))
		}
		errs = batch.Set(errs, len(messages), i, err)
	}
	return errs
}

// queue is an offloading driver with calls that end the test on an error.
type queue struct {
	adapters.Driver
	adapters.Inspector
	t     *testing.T
	inner *small
	dir   string
}

func connect(t *testing.T, adapter adapters.Adapter, url string) adapters.Driver {
	broker, err := adapter.Connect(url, adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	driver, err := broker.Open(adapters.QueueSpec{Name: "q", Lease: 10 * time.Minute, History: adapters.History{Age: time.Hour, Count: 10}})
	expect.NoError(t, err)
	return driver
}

// wrap gives every queue the same name, as two machines' beanstalk://localhost have.
func wrap(t *testing.T, inner adapters.Driver, dir string) *queue {
	store, err := blobs.Dir(dir)
	expect.NoError(t, err)
	driver := offload.Wrap(inner, store, "q")
	return &queue{Driver: driver, Inspector: adapters.Inspect(driver), t: t, dir: dir}
}

func open(t *testing.T, dir string) *queue {
	driver := connect(t, sqlite.Adapter{}, "sqlite:"+filepath.Join(t.TempDir(), "q.db"))
	inner := &small{Driver: driver, Inspector: adapters.Inspect(driver)}
	q := wrap(t, inner, dir)
	q.inner = inner
	return q
}

// onBrokersThatPurge runs a test with a function that starts a new server, for each kind of broker.
func onBrokersThatPurge(t *testing.T, test func(t *testing.T, start func() adapters.Driver)) {
	t.Run("beanstalkd", func(t *testing.T) {
		t.Parallel()
		test(t, func() adapters.Driver { return onBeanstalkd(t) })
	})
	t.Run("SQS", func(t *testing.T) {
		t.Parallel()
		test(t, func() adapters.Driver {
			return connect(t, sqs.Adapter{}, "sqs:?create=true&endpoint=http://"+testserver.Moto(t).Addr)
		})
	})
}

func onBeanstalkd(t *testing.T) adapters.Driver {
	return connect(t, beanstalk.Adapter{}, "beanstalk://"+testserver.Beanstalkd(t).Addr)
}

func message(id string, size int) adapters.Message {
	m := adapters.Message{ID: id, Job: "job", Profile: adapters.DefaultProfile, Payload: make([]byte, size)}
	_, _ = rand.Read(m.Payload)
	return m
}

func (q *queue) push(id string, size int) adapters.Message {
	q.t.Helper()
	m := message(id, size)
	expect.NoError(q.t, q.Send(q.t.Context(), []adapters.Message{m})...)
	return m
}

func (q *queue) take() *adapters.Delivery {
	q.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		reply, err := q.Exchange(q.t.Context(), nil, adapters.Claim{Max: 1, Lease: 10 * time.Minute, Wait: time.Second})
		expect.NoError(q.t, err)
		if len(reply.Deliveries) > 0 {
			return reply.Deliveries[0]
		}
	}
	q.t.Fatal("no task came")
	return nil
}

func (q *queue) settle(d *adapters.Delivery, verb adapters.Verb) error {
	reply, err := q.Exchange(q.t.Context(), []adapters.Settle{{Delivery: d, Verb: verb, Error: "why"}}, adapters.Claim{Lease: 10 * time.Minute})
	return errors.Join(err, batch.First(reply.Errors))
}

func (q *queue) change(action adapters.Action, id string) {
	q.t.Helper()
	expect.NoError(q.t, q.Change(q.t.Context(), adapters.Change{Action: action}, []string{id})...)
}

// carries checks that a delivery loads the message's payload.
func (q *queue) carries(d *adapters.Delivery, m adapters.Message) *adapters.Delivery {
	q.t.Helper()
	payload, err := d.Load(q.t.Context())
	if err != nil || d.ID != m.ID || string(payload) != string(m.Payload) {
		q.t.Fatalf("task %s has %d bytes (%v), want the payload of %s", d.ID, len(payload), err, m.ID)
	}
	return d
}

func (q *queue) hasFiles(n int) []string {
	q.t.Helper()
	files, err := filepath.Glob(filepath.Join(q.dir, "*"))
	if err != nil || len(files) != n {
		q.t.Fatalf("the store holds %v (%v), want %d files", files, err, n)
	}
	return files
}

func is(t *testing.T, what any, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got the error %v, want %v", fmt.Sprint(what), got, want)
	}
}
