package prometheus_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies/prometheus"
)

func setUp(t *testing.T, url string, options queuemanager.Options) (*rig.Rig, func(path string) (int, string)) {
	metrics := prometheus.New()
	options.Strategies = append(options.Strategies, metrics)
	r := rig.New(t, queuemanager.Config{URL: url, Defaults: queuemanager.QueueConfig{Concurrency: 1}}, options)
	handler := metrics.Handler(r.Manager)
	return r, func(path string) (int, string) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		return w.Code, w.Body.String()
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	r, get := setUp(t, rig.SQLite(t), queuemanager.Options{})
	r.Push("q", 5)
	busy, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	r.Start(rig.Job(func(_ context.Context, i int) error {
		if i == 4 {
			close(busy)
			<-release
		}
		return []error{nil, slmq.Bury(errors.New("no")), slmq.RetryAfter(time.Hour, errors.New("later")), slmq.Release(time.Hour), nil}[i]
	}), "q")
	<-busy
	expect.NoError(t, adapters.Inspect(r.Driver("q")).Pause(t.Context(), true))

	_, text := get("/metrics")
	for _, line := range []string{
		`slmq_pushes_total{job_name="job",queue="q",status="success"} 5`,
		`slmq_runs_total{job_name="job",queue="q",status="success"} 1`,
		`slmq_runs_total{job_name="job",queue="q",status="failure"} 1`,
		`slmq_runs_total{job_name="job",queue="q",status="recoverable"} 1`,
		`slmq_runs_total{job_name="job",queue="q",status="released"} 1`,
		`slmq_run_duration_seconds_count{job_name="job",queue="q"} 4`,
		`slmq_wait_duration_seconds_count{job_name="job",queue="q"} 5`,
		`slmq_queue_tasks{queue="q",status="waiting"} 0`,
		`slmq_queue_tasks{queue="q",status="pending"} 2`,
		`slmq_running_jobs{queue="q"} 1`, `slmq_queue_paused{queue="q"} 1`, `slmq_queue_up{queue="q"} 1`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("%s is missing", line)
		}
	}
}

func TestLabelsAreBounded(t *testing.T) {
	t.Parallel()
	r, get := setUp(t, "memory:", queuemanager.Options{})
	for i := range 700 {
		_, err := r.Pusher().Queue("q").Push(t.Context(), fmt.Sprint("job-", i), nil)
		expect.NoError(t, err)
	}
	_, text := get("/metrics")
	if n := strings.Count(text, "slmq_pushes_total{"); n != 501 || !strings.Contains(text, `job_name="_other",queue="_other",status="success"} 200`) {
		t.Errorf("%d series", n)
	}
}

func TestHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker, gate := &rig.Faulty{}, make(chan struct{}, 1)
		blocker := events.NewStrategy("blocker", func(bus *events.Bus) {
			bus.ProcessQueue.On(func(context.Context, *events.ProcessQueue) {
				gate <- struct{}{}
				<-gate
			})
		})
		r, get := setUp(t, broker.Schemes()[0]+":", queuemanager.Options{Adapters: []adapters.Adapter{broker}, Strategies: []events.Strategy{blocker}})
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			if status, text := get("/healthz"); !strings.Contains(text, want) || (status == http.StatusOK) != (want == "ok\n") {
				t.Errorf("got %d %q, want %q", status, text, want)
			}
		}
		expect(0, "no worker is running")
		worker := r.Start(rig.Job(func(context.Context, int) error {
			time.Sleep(time.Hour)
			return nil
		}), "q")
		expect(10*time.Minute, "ok\n")

		broker.Fail(adapters.ErrUnreachable)
		expect(time.Minute, "the last fetch failed")
		broker.Fail(nil)
		r.Push("q", 1)
		expect(30*time.Minute, "ok\n") // the first task after the outage has the only slot
		expect(time.Hour, "ok\n")

		gate <- struct{}{}
		expect(3*time.Minute, "nothing has been fetched")
		<-gate
		r.Push("q", 1)
		expect(time.Minute, "ok\n")
		worker.Stop("test")
		expect(time.Minute, "stopping")
		expect(time.Hour, "no worker is running")
	})
}
