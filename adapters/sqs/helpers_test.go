package sqs_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const testTimeout = time.Minute

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

// together runs subtests side by side, since they mostly wait.
func together(t *testing.T, subtests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, subtest := range subtests {
		running.Go(func() { t.Run(name, subtest) })
	}
	running.Wait()
}

func urlAt(addr string) string { return "sqs://eu-west-1?wait=1s&endpoint=http://" + addr }

// clientAt returns a client such as another program would have.
func clientAt(addr string, edits ...func(*awssqs.Options)) *awssqs.Client {
	return awssqs.New(awssqs.Options{
		Region:       "eu-west-1",
		BaseEndpoint: new("http://" + addr),
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
	}, edits...)
}

func uniqueName() string { return "q-" + strings.ToLower(rand.Text()[:10]) }

// queue is a driver with calls that end the test on an error.
type queue struct {
	adapters.Driver
	adapters.Inspector
	t        *testing.T
	lease    time.Duration
	warnings chan string
}

func open(t *testing.T, url, name string) *queue {
	return openWith(t, sqs.Adapter{}, url, adapters.QueueSpec{Name: name})
}

func openWith(t *testing.T, adapter sqs.Adapter, url string, spec adapters.QueueSpec) *queue {
	t.Helper()
	warnings := make(chan string, 100)
	broker, err := adapter.Connect(url, adapters.ConnectOptions{Warn: func(message string) { warnings <- message }})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	driver, err := broker.Open(spec)
	expect.NoError(t, err)
	return &queue{Driver: driver, Inspector: adapters.Inspect(driver), t: t, lease: 5 * time.Minute, warnings: warnings}
}

func message(id string) adapters.Message {
	return adapters.Message{ID: id, Job: "job", Payload: []byte(`"` + id + `"`), Profile: adapters.DefaultProfile}
}

func messages(n int) []adapters.Message {
	all := make([]adapters.Message, n)
	for i := range all {
		all[i] = message(fmt.Sprintf("m%03d", i))
	}
	return all
}

func (q *queue) send(messages ...adapters.Message) {
	q.t.Helper()
	expect.NoError(q.t, q.Send(q.t.Context(), messages)...)
}

func (q *queue) claim(n int) []*adapters.Delivery {
	q.t.Helper()
	reply, err := q.Exchange(q.t.Context(), nil, adapters.Claim{Max: n, Lease: q.lease})
	expect.NoError(q.t, err)
	return reply.Deliveries
}

func (q *queue) take(n int) (taken []*adapters.Delivery) {
	q.t.Helper()
	expect.Eventually(q.t, "deliveries", func() bool {
		taken = append(taken, q.claim(n-len(taken))...)
		return len(taken) == n
	})
	return taken
}

// try returns an error for each settle.
func (q *queue) try(settles ...adapters.Settle) []error {
	q.t.Helper()
	reply, err := q.Exchange(q.t.Context(), settles, adapters.Claim{Lease: q.lease})
	expect.NoError(q.t, err)
	if reply.Errors == nil {
		return make([]error, len(settles))
	}
	return reply.Errors
}

func (q *queue) settle(settles ...adapters.Settle) {
	q.t.Helper()
	expect.NoError(q.t, q.try(settles...)...)
}

func (q *queue) buried() []adapters.Task {
	q.t.Helper()
	page, err := q.List(q.t.Context(), adapters.Query{Status: adapters.Failed, Limit: adapters.MaxPage})
	expect.NoError(q.t, err)
	return page.Tasks
}

func ended(d *adapters.Delivery, verb adapters.Verb, failure string) adapters.Settle {
	s := adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally, Error: failure}
	s.Tally.Attempts++
	return s
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one that says %q", err, want)
	}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}
