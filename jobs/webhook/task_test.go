package webhook_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/jobs/webhook"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// work has a worker run an HTTP job against a handler, and returns a function that runs a tree to its end.
func work(t *testing.T, handler http.HandlerFunc, wholeTask bool) (run func(slmq.Task) rig.Outcome) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	job := newJob(t, server.URL)
	job.WholeTask = wholeTask
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Attempts: 1}}, queuemanager.Options{})
	r.Start(slmq.HandleAny(job), "q")
	return func(task slmq.Task) rig.Outcome {
		t.Helper()
		id, err := r.Pusher().Queue("q").PushTask(t.Context(), task)
		expect.NoError(t, err)
		_, _ = r.Pusher().Queue("q").Wait(t.Context(), id) // the outcome has the error
		outcomes := r.Outcomes()
		return outcomes[len(outcomes)-1]
	}
}

// mirror answers the job "echo" with its payload, and any other with the header that the job is named for.
func mirror(w http.ResponseWriter, r *http.Request) {
	job := r.Header.Get("Slmq-Task-Job")
	body, _ := io.ReadAll(r.Body)
	if job != "echo" {
		body = []byte(r.Header.Get("Slmq-Task-" + job))
	}
	w.Header().Set("Slmq-Result", "body")
	_, _ = w.Write(body)
}

func TestHeadersCarryTheMetadataAndTheResultsThatFit(t *testing.T) {
	t.Parallel()
	run := work(t, mirror, false)
	const value = "naïve 🙂 \"<\x7f\x00\r\n"
	header := run(slmq.NewTask("metadata", nil, slmq.Metadata("k", value))).Result
	var metadata map[string]string
	expect.NoError(t, json.Unmarshal(header, &metadata))
	expect.Equal(t, "the metadata", metadata, map[string]string{"k": value})
	expect.Equal(t, "the header is ASCII", strings.ContainsFunc(string(header), func(r rune) bool { return r > '~' }), false)

	after := func(result any, job string, options ...slmq.Option) string {
		last := slmq.NewTask(job, nil, append(options, slmq.After("a"))...)
		return string(run(slmq.Graph(slmq.NewTask("echo", result, slmq.Name("a")), last)).Result)
	}
	expect.Equal(t, "the graph", after(42, "graph"), `{"after":{"a":{"result":42}}}`)
	expect.Equal(t, "omitted", after(42, "omitted"), "")
	long := strings.Repeat("x", 2<<10)
	expect.Equal(t, "omitted", after(long, "omitted", slmq.Metadata("k", long)), "graph")
	expect.Equal(t, "omitted", after(long+long, "omitted", slmq.Metadata("k", long+long)), "metadata, graph")
	expect.ErrorContains(t, run(slmq.NewTask("echo", make([]byte, 1<<20))).Err, "over the limit of 64 KiB")
}

func TestABodyIsAResultOnlyOnRequest(t *testing.T) {
	t.Parallel()
	outcome := work(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"error": "`+strings.Repeat("x", 100_000)+`"}`)
	}, false)(slmq.NewTask("job", nil))
	expect.NoError(t, outcome.Err)
	expect.Equal(t, "the result", string(outcome.Result), "")
	expect.ErrorContains(t, answer(t, 200, "Slmq-Result", "42"), `can only be "body"`)
}

func TestAWholeTaskIsPostedAndAnsweredAsByAWarmProcess(t *testing.T) {
	t.Parallel()
	run := work(t, func(w http.ResponseWriter, r *http.Request) {
		var task struct {
			Payload  string
			Metadata map[string]string
			Parent   *struct{ Result string }
		}
		if err := json.NewDecoder(r.Body).Decode(&task); err != nil {
			t.Error(err)
		}
		if task.Parent != nil {
			_ = json.NewEncoder(w).Encode(map[string]int{"result": len(task.Parent.Result) + len(task.Metadata["k"])})
		}
		_, _ = io.WriteString(w, task.Payload)
	}, true)
	reply := func(body string) rig.Outcome { return run(slmq.NewTask("job", body)) }

	long := strings.Repeat("x", 30_000)
	child := reply(`{"result": "` + long + `", "children": [{"job": "child", "metadata": {"k": "` + long + `"}}]}`)
	expect.Equal(t, "the child's result", string(child.Result), "60000")
	expect.NoError(t, reply("").Err)
	expect.ErrorContains(t, reply(`{"error": "no such user"}`).Err, "no such user")
	expect.ErrorContains(t, reply("OK").Err, "bad response: it is not JSON")
	expect.ErrorContains(t, reply(`{"progress": 1}`).Err, `needs a "result"`)
}

// refuse has a job's connections refused while down is set, as by a server that does not listen yet.
func refuse(job *webhook.Job, down *atomic.Bool) {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if down.Load() {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	job.Client.Transport = &http.Transport{DialContext: dial, DisableKeepAlives: true}
}

func TestARefusedConnectionUsesNoAttemptForABoundedTime(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	var down atomic.Bool
	job := newJob(t, server.URL)
	job.StartTimeout = 300 * time.Millisecond
	refuse(job, &down)
	released := func() bool {
		err := job.Execute(t.Context(), nil)
		expect.ErrorIs(t, err, syscall.ECONNREFUSED)
		_, released := errors.AsType[*events.ReleaseError](err)
		return released
	}

	for range 2 { // a response starts the time anew
		down.Store(true)
		began := time.Now()
		expect.Equal(t, "the first is released", released(), true)
		expect.Eventually(t, "a refusal uses an attempt", func() bool { return !released() })
		if waited := time.Since(began); waited < job.StartTimeout {
			t.Errorf("an attempt was used after %v", waited)
		}
		down.Store(false)
		expect.NoError(t, job.Execute(t.Context(), nil))
	}
}

func TestAServerThatDiesWithoutAResponseGetsTheTimeToStartAgain(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	var down atomic.Bool
	job := newJob(t, server.URL)
	job.StartTimeout = 50 * time.Millisecond
	refuse(job, &down)
	released := func() bool {
		_, released := errors.AsType[*events.ReleaseError](job.Execute(t.Context(), nil))
		return released
	}

	down.Store(true)
	expect.Eventually(t, "a refusal uses an attempt", func() bool { return !released() })
	down.Store(false)
	expect.Equal(t, "the request that it died of is released", released(), false)
	down.Store(true)
	expect.Equal(t, "the next refusal is released", released(), true)
}

func TestATaskWaitsForARealServerToStart(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Listener.Close()
	address := "127.0.0.1:" + testserver.FreePort(t)
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t)}, queuemanager.Options{})
	id := r.Push("q", 1, slmq.Attempts(1), slmq.Timeout(time.Minute))[0]
	r.Start(slmq.HandleAny(newJob(t, "http://"+address)), "q")
	expect.Eventually(t, "the task was refused twice", func() bool { return len(r.Outcomes()) >= 2 })

	var err error
	server.Listener, err = net.Listen("tcp", address)
	expect.NoError(t, err)
	server.Start()
	defer server.Close()
	task, err := r.Pusher().Queue("q").Wait(t.Context(), id)
	expect.NoError(t, err)
	expect.Equal(t, "attempts", task.Tally.Attempts, 1)
}
