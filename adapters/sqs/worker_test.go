package sqs_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/worker"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/strategies"
)

func (q *queue) work(concurrency int, execute func(*worker.Run) error) *worker.Worker {
	job := &worker.Job{
		Execute:  func(_ context.Context, run *worker.Run, _ []byte) error { return execute(run) },
		Attempts: 10,
		Backoff:  func(int) time.Duration { return 0 },
	}
	w := worker.New(worker.Config{
		Queues: []worker.Queue{{Name: "q", Driver: q.Driver, Concurrency: concurrency, Lease: q.lease, Jobs: worker.Jobs{"": job}}},
		Grace:  testTimeout,
		Logger: zap.NewNop(),
	})
	expect.NoError(q.t, w.Start(q.t.Context()))
	q.t.Cleanup(func() { expect.NoError(q.t, w.Shutdown(context.Background(), "the test is over")) })
	return w
}

// runOne returns the first task that a new worker runs.
func (q *queue) runOne() adapters.Message {
	ran := make(chan adapters.Message, 1)
	q.work(1, func(run *worker.Run) error {
		ran <- run.Message
		return nil
	})
	expect.Eventually(q.t, "a task to run", func() bool { return len(ran) > 0 })
	return <-ran
}

func (m moto) aWorkerRunsAMessageWrittenByHand(t *testing.T) {
	name := uniqueName()
	m.create(t, name, nil)
	writeRaw(t, string(m), name, awssqs.SendMessageInput{MessageBody: new("slmq/1 job=send-email&meta.tenant=acme\r\n" + `{"to":"ann@example.com"}`)})
	got := open(t, m.creating(), name).runOne()
	expect.Equal(t, "the task", []string{got.Job, got.Metadata["tenant"], string(got.Payload)}, []string{"send-email", "acme", `{"to":"ann@example.com"}`})
}

func (m moto) aStopDuringAPollStrandsNothing(t *testing.T) {
	name := uniqueName()
	var receives atomic.Int64
	client := clientAt(string(m), func(o *awssqs.Options) {
		o.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("X-Amz-Target") == "AmazonSQS.ReceiveMessage" {
				receives.Add(1)
			}
			return http.DefaultClient.Do(r)
		})
	})
	first := openWith(t, sqs.Adapter{Client: client}, "sqs:?create=true&wait=20s", adapters.QueueSpec{Name: name}).work(1, func(*worker.Run) error {
		t.Error("a worker that was stopping ran the task")
		return nil
	})
	expect.Eventually(t, "the long poll, which follows a short one", func() bool { return receives.Load() == 2 })
	first.Interrupt("a signal")
	time.Sleep(100 * time.Millisecond)

	// A stranded task would stay hidden for longer than the test waits.
	q := open(t, m.url(), name)
	q.send(message("a"))
	expect.NoError(t, first.Wait())
	expect.Equal(t, "the task", q.runOne(), message("a"))
}

func (m moto) aGroupRunsInOrderUnderConcurrency(t *testing.T) {
	q, all := open(t, m.creating(), uniqueName()+".fifo"), messages(24)
	want := map[string][]string{}
	for i := range all {
		all[i].Group = fmt.Sprint("group ", i%3)
		want[all[i].Group] = append(want[all[i].Group], all[i].ID)
	}
	q.send(all...)

	var mu sync.Mutex
	var succeeded atomic.Int64
	running, got := map[string]bool{}, map[string][]string{}
	q.work(16, func(run *worker.Run) error {
		mu.Lock()
		if running[run.Group] {
			t.Errorf("two tasks of %s run together", run.Group)
		}
		running[run.Group] = true
		mu.Unlock()
		time.Sleep(20 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		if running[run.Group] = false; run.ID[3]%2 == 0 && run.Attempt() == 1 {
			return errors.New("once more")
		}
		got[run.Group] = append(got[run.Group], run.ID)
		succeeded.Add(1)
		return nil
	})
	expect.Eventually(t, "every task", func() bool { return succeeded.Load() == int64(len(all)) })
	expect.Equal(t, "the order", got, want)
}

func TestUntilEmptyTrustsNeitherCountsNorAShortPoll(t *testing.T) {
	t.Parallel()
	s := newStub(t) // its counts stay at zero
	waiting := backlog(20)
	s.on("ReceiveMessage", func(in request) reply {
		if in.WaitTimeSeconds == 0 {
			return reply{body: object{}}
		}
		time.Sleep(50 * time.Millisecond) // a long poll asks every server
		out := waiting(in)
		messages, _ := out.body["Messages"].([]object)
		for _, m := range messages {
			m["Body"] = strings.TrimSuffix(m["Body"].(string), "{}") + "0"
		}
		return out
	})
	r := rig.New(t, queuemanager.Config{URL: urlAt(s.addr), Defaults: queuemanager.QueueConfig{Concurrency: 5}}, queuemanager.Options{
		Adapters:   []adapters.Adapter{sqs.Adapter{}},
		Strategies: []events.Strategy{strategies.UntilEmpty()},
	})
	expect.NoError(t, r.Start(rig.Job(func(context.Context, int) error { return nil }), "q").Wait())
	expect.Equal(t, "the runs", len(r.Outcomes()), 20)
}

func TestABacklogCostsAQuarterOfARequestATask(t *testing.T) {
	for name, c := range map[string]struct{ job, latency time.Duration }{
		"empty jobs":                    {},
		"jobs of up to 20 ms":           {job: 20 * time.Millisecond},
		"jobs of up to 20 ms, far away": {job: 20 * time.Millisecond, latency: 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			const tasks = 2000
			s := newStub(t)
			s.on("ReceiveMessage", backlog(tasks))
			var requests atomic.Int64
			transport := &http.Transport{MaxIdleConnsPerHost: 64}
			t.Cleanup(transport.CloseIdleConnections)
			client := clientAt(s.addr, func(o *awssqs.Options) {
				o.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
					requests.Add(1)
					time.Sleep(c.latency)
					return transport.RoundTrip(r)
				})
			})
			openWith(t, sqs.Adapter{Client: client}, "sqs:?wait=1s", adapters.QueueSpec{Name: "q"}).work(64, func(*worker.Run) error {
				if c.job > 0 {
					time.Sleep(time.Millisecond + rand.N(c.job-time.Millisecond))
				}
				return nil
			})
			expect.Eventually(t, "the backlog to drain", func() bool { return len(s.entries("DeleteMessageBatch")) == tasks })
			cost := float64(requests.Load()) / tasks
			if t.Logf("%.3f requests a task", cost); cost > 0.25 {
				t.Fail()
			}
		})
	}
}
