package formats_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/formats/raw"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

const job = `App\Job\SendEmail`

type email struct {
	To string `json:"to"`
}

// site is a queue on a real beanstalkd, with another program's connection to it.
type site struct {
	*testing.T
	*queuemanager.Manager
	other *client.Tube
	proxy *testserver.Proxy
	body  string // what that program pushes
}

func newSite(t *testing.T, queue queuemanager.QueueConfig) *site {
	t.Parallel()
	server := testserver.Beanstalkd(t)
	s := &site{T: t, proxy: testserver.NewProxy(t, server.Addr)}
	c, err := client.Dial("tcp", server.Addr)
	s.must(err)
	s.other = client.NewTube(c, "mail")
	queue.URL, queue.Backoff, queue.Attempts = "beanstalk://"+s.proxy.Addr, time.Millisecond, 3
	s.Manager, err = queuemanager.New(queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{"mail": queue}}, queuemanager.Options{
		Adapters: []adapters.Adapter{beanstalk.Adapter{}, sqlite.Adapter{}},
		Formats:  []queuemanager.FormatPlugin{slmqueue.Plugin(), raw.Plugin()},
	})
	s.must(err)
	t.Cleanup(func() { s.must(errors.Join(s.Close(), c.Close())) })
	return s
}

func inBothFormats(t *testing.T, withStore bool, test func(*site)) {
	t.Parallel()
	for body, queue := range map[string]queuemanager.QueueConfig{
		`{"to":"ann"}`: {Format: "raw", FormatOptions: "job: " + job},
		`{"content":"a:1:{s:2:\"to\";s:3:\"ann\";}","metadata":{"__name__":"App\\Job\\SendEmail"}}`: {Format: "slmqueue"},
	} {
		t.Run(queue.Format, func(t *testing.T) {
			if withStore {
				queue.Store = "sqlite:" + filepath.Join(t.TempDir(), "store.db")
			}
			s := newSite(t, queue)
			s.body = body
			test(s)
		})
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) put(body string, ttr time.Duration) uint64 {
	s.Helper()
	id, err := s.other.Put([]byte(body), 1024, 0, ttr)
	s.must(err)
	return id
}

func (s *site) work(handler slmq.Handler) *slmq.Worker {
	s.Helper()
	worker, err := s.Worker([]slmq.Handler{handler}, "mail")
	s.must(err)
	s.must(worker.Start(s.Context()))
	s.Cleanup(func() { s.must(worker.Shutdown(context.Background())) })
	return worker
}

func handle(run slmq.JobFunc[email]) slmq.Handler { return slmq.Handle(slmq.Define[email](job), run) }

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

// holds waits until the tube has so many buried jobs, and no other.
func (s *site) holds(buried int) {
	s.Helper()
	s.eventually("the tube is at rest", func() bool {
		stats, err := s.other.Stats()
		s.must(err)
		return stats["current-jobs-ready"]+stats["current-jobs-reserved"]+stats["current-jobs-delayed"] == "000" &&
			stats["current-jobs-buried"] == strconv.Itoa(buried)
	})
}

func (s *site) inspector() adapters.Inspector {
	s.Helper()
	backend, err := s.Resolve("mail")
	s.must(err)
	return adapters.Inspect(backend.Driver)
}

// buried waits for a task that found no mailbox so many times.
func (s *site) buried(attempts int) (task adapters.Task) {
	s.Helper()
	s.eventually("it is listed with its last attempt", func() bool {
		page, err := s.inspector().List(s.Context(), adapters.Query{Status: adapters.Failed, Limit: 10})
		s.must(err)
		if len(page.Tasks) > 0 {
			task = page.Tasks[0]
		}
		return task.Tally.Attempts == attempts && task.Error == "no such mailbox"
	})
	return task
}

func TestAWorkerReadsEverySlmQueueSample(t *testing.T) {
	s := newSite(t, queuemanager.QueueConfig{Format: "slmqueue", Concurrency: 1})
	type task struct {
		Job, Body string
		Content   any
	}
	ran := make(chan task, 100)
	s.work(slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, payload slmq.RawPayload) error {
		got := task{Job: slmq.Current(ctx).Job()}
		err := json.Unmarshal(payload, &got.Content)
		ran <- got
		return err
	})))
	samples, err := os.ReadFile("slmqueue/testdata/messages.jsonl")
	s.must(err)
	for line := range bytes.Lines(samples) {
		var want task
		s.must(json.Unmarshal(line, &want))
		s.put(want.Body, time.Minute)
		s.eventually("it runs", func() bool { return len(ran) > 0 })
		if got := <-ran; got.Job != want.Job || !reflect.DeepEqual(got.Content, want.Content) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	s.holds(0)
}

func TestRetriesBuriesAndRevives(t *testing.T) {
	inBothFormats(t, false, func(s *site) {
		var mended atomic.Bool
		ran := make(chan string, 100)
		s.work(handle(func(ctx context.Context, e email) error {
			ran <- slmq.Current(ctx).ID() + e.To + strconv.Itoa(slmq.Current(ctx).Attempt())
			if mended.Load() {
				return nil
			}
			return errors.New("no such mailbox")
		}))
		s.put(s.body, time.Minute)
		s.holds(1)

		task := s.buried(3)
		mended.Store(true)
		s.must(batch.First(s.inspector().Change(s.Context(), adapters.Change{Action: adapters.Retry}, []string{task.ID})))
		s.holds(0)
		for _, attempt := range []string{"1", "2", "3", "1"} {
			if got, want := <-ran, task.ID+"ann"+attempt; got != want {
				s.Errorf("got the run %s, want %s", got, want)
			}
		}
	})
}

func TestALongJobKeepsItsLease(t *testing.T) {
	inBothFormats(t, false, func(s *site) {
		const ttr = 3 * time.Second
		var runs atomic.Int32
		for range 2 {
			s.work(handle(func(ctx context.Context, _ email) error {
				runs.Add(1)
				time.Sleep(2 * ttr)
				return ctx.Err()
			}))
		}
		s.put(s.body, ttr)
		if s.holds(0); runs.Load() != 1 {
			s.Errorf("%d runs", runs.Load())
		}
	})
}

func TestTheDoneLogStopsASecondRun(t *testing.T) {
	inBothFormats(t, true, func(s *site) {
		const ttr = 4 * time.Second // the second delivery may wait for this long
		var runs atomic.Int32
		s.put(s.body, ttr)
		s.work(handle(func(context.Context, email) error {
			runs.Add(1)
			s.proxy.Cut() // the task comes back, since it cannot be acknowledged
			return nil
		}))
		if s.holds(0); runs.Load() != 1 {
			s.Errorf("%d runs", runs.Load())
		}
		s.put(s.body, ttr)
		if s.holds(0); runs.Load() != 2 {
			s.Errorf("%d runs after a second task with the same body", runs.Load())
		}
	})
}

func TestAPushIsWhatTheOtherProgramWouldWrite(t *testing.T) {
	inBothFormats(t, false, func(s *site) {
		_, err := s.Pusher().Queue("mail").Push(s.Context(), job, email{To: "ann"}, slmq.Priority(5), slmq.Delay(time.Hour))
		s.must(err)
		_, body, err := s.other.PeekDelayed()
		s.must(err)
		var got, want map[string]any
		s.must(errors.Join(json.Unmarshal(body, &got), json.Unmarshal([]byte(s.body), &want)))
		metadata, _ := got["metadata"].(map[string]any)
		if delete(metadata, "__slmq__"); !reflect.DeepEqual(got, want) {
			s.Errorf("got %s, want %s", body, s.body)
		}
	})
}

func TestLeavesAJobThatOnlyPHPKnows(t *testing.T) {
	s := newSite(t, queuemanager.QueueConfig{Format: "slmqueue"})
	const body = `{"content":"unreadable here","metadata":{"__name__":"App\\Job\\Other"}}`
	id := s.put(body, time.Minute)
	worker := s.work(handle(func(context.Context, email) error { return nil }))
	s.eventually("it has been put back twice", func() bool {
		stats, err := s.other.Conn.StatsJob(id)
		s.must(err)
		releases, _ := strconv.Atoi(stats["releases"])
		return releases >= 2
	})
	s.must(worker.Shutdown(t.Context()))
	if first, got, err := s.other.PeekReady(); err != nil || first != id || string(got) != body {
		t.Errorf("got job %d, %s, %v", first, got, err)
	}
}
