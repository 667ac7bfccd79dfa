//go:build unix

package command_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestAWarmProcessGetsTheWholeTask(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{})
	got := s.run([]byte("{\n \"n\": 12345678901234567890}"), slmq.Key("acme"), slmq.Metadata("user", "ann"))
	expect.Equal(t, "the task", string(got.Result), `{"id": "`+got.ID+`", "job": "job", "queue": "q", "attempt": 1, `+
		`"key": "acme", "metadata": {"user": "ann"}, "payload": {"n": 12345678901234567890}}`)

	for payload, want := range map[string]string{
		"":         `"key": "", "metadata": {}, "payload": null}`,
		"words":    `"payload_base64": "d29yZHM="}`,
		"\"\xff\"": `"payload_base64": "Iv8i"}`,
	} {
		if got := s.run([]byte(payload)); !strings.HasSuffix(string(got.Result), want) {
			t.Errorf("%q arrives as %s, %v", payload, got.Result, got.Err)
		}
	}
	expect.Equal(t, "processes", len(s.noted("started")), 1)
}

func TestAWarmProcessChoosesTheOutcomeAndLivesOn(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{})
	failed := s.outcome(s.push(`reply = {"error": "busy", "retry_after": "2h"}`))
	expect.ErrorContains(t, failed.Err, "busy")
	expect.Equal(t, "the wait", failed.Delay, 2*time.Hour)
	expect.Equal(t, "released", failed.Released, false)

	expect.Equal(t, "the status", s.outcome(s.push(`reply = {"error": "no", "bury": True}`)).Status, events.JobStatusFailure)
	expect.ErrorContains(t, s.run(`reply = {"result": "x" * 65535}`).Err, "limit")
	expect.ErrorContains(t, s.run(`reply = {"result": "x" * 1000000}`).Err, "limit")
	expect.ErrorContains(t, s.run(`reply = {"children": [{"job": "a", "name": "a", "after": ["a"]}]}`).Err, `"a"`)
	expect.Equal(t, "the longest result", len(s.run(`reply = {"result": "x" * 65534}`).Result), 64<<10)
	expect.Equal(t, "the result", string(s.run(`reply = None; raw(b'\r\n \n{"result": 1}\r\n')`).Result), "1")
	expect.Equal(t, "processes", len(s.noted("started")), 1)
}

func TestOnlyANullResultNeedsNoStore(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{config: queuemanager.Config{URL: "memory:"}})
	expect.NoError(t, s.run(`send({"progress": 0.5}); reply = {"result": None}`).Err)
	expect.ErrorContains(t, s.run(`reply = {"result": 1}`).Err, "store")
}

func TestAWarmProcessReportsProgress(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{})
	id := s.push(`send({"progress": 0.25}); send({"progress": 50}); gate("go")`)
	expect.Eventually(t, "the progress is saved", func() bool { return s.status(id).Progress == 0.25 })
	s.open("go")
	expect.NoError(t, s.outcome(id).Err)
	expect.Equal(t, "warnings", s.Logs.FilterMessageSnippet("progress is ignored").Len(), 1)
}

func TestAFaultFailsOneAttemptAndReplacesTheProcess(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]string{
		`print("why", file=sys.stderr); sys.exit(3)`:                       "the process ended during the task: exit status 3: why",
		`os.kill(os.getpid(), 9)`:                                          "the process ended during the task: signal: killed",
		`raw(b'{"result"'); sys.exit(0)`:                                   "the process ended during the task: exit status 0",
		`raw(b"hello\n")`:                                                  "bad line during the task: it is not JSON",
		`reply = {"reslut": 1}`:                                            `did you mean "result"`,
		`reply = {"ready": True}`:                                          `the process wrote "ready" during the task`,
		`reply = {"result": 1, "id": "other"}`:                             `its "id" is not that of the task`,
		`reply = {"children": [{"payload": 1}]}`:                           `children: task 1: a task needs a "job"`,
		"while True: raw(b'x' * 1000000)":                                  "over the limit of 64 MiB",
		`subprocess.Popen(["sleep", "600"], close_fds=False); os._exit(4)`: "exit status 4",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, setup{})
			first := s.pid("")
			failed := s.run(code)
			expect.ErrorContains(t, failed.Err, want)
			expect.Equal(t, "the status", failed.Status, events.JobStatusFailure)
			expect.Equal(t, "the first process is running", isRunning(first), false)
			expect.Equal(t, "the next task's process", s.pid(""), s.noted("started")[1])
		})
	}
}

func TestASecondAnswerIsNotTakenForTheNextTask(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{})
	first, second := s.push(`reply = None; raw(b'{"result": 1}\n{"result": 2}\n')`), s.push(`reply = {"result": 3}`)
	s.work()
	expect.Equal(t, "the results", string(s.outcome(first).Result)+string(s.outcome(second).Result), "13")
}

func TestAWarmProcessAddsAGraphAndReadsItsResults(t *testing.T) {
	t.Parallel()
	s := startSite(t, setup{config: queuemanager.Config{Defaults: queuemanager.QueueConfig{Concurrency: 3}}})
	root := s.push(`reply = {"result": "top", "children": [
		{"job": "sum", "after": ["rate", "parts"], "payload": "reply = {'result': [task['after'], task['parent']]}"},
		{"job": "rate", "name": "rate", "payload": "reply = {'result': 1.5}"},
		{"name": "parts", "children": [{"job": "part", "name": "one", "payload": "reply = {'result': 7}"}]}]}`)
	_, err := s.queue().Wait(t.Context(), root)
	expect.NoError(t, err)
	expect.Equal(t, "what the last task got", string(s.Outcomes()[3].Result),
		`[{"parts": {"children": [{"job": "part", "name": "one", "result": 7}]}, "rate": {"result": 1.5}}, {"result": "top"}]`)
}

func TestNoPayloadOrResultOfAnEncryptedQueueReachesTheDisk(t *testing.T) {
	t.Parallel()
	const secret = "planted-secret"
	dir := t.TempDir()
	s := startSite(t, setup{config: queuemanager.Config{
		URL: "sqlite:" + filepath.Join(dir, "slmq.db"),
		Defaults: queuemanager.QueueConfig{
			Encrypt: &queuemanager.EncryptConfig{Keys: []string{base64.StdEncoding.EncodeToString(make([]byte, 32))}},
		},
	}})
	root := s.push(fmt.Sprintf(`reply = {"result": %[1]q, "children": [
		{"job": "child", "payload": "reply = {'result': task['parent']['result'] + ' %[1]s'}"}]}`, secret))
	_, err := s.queue().Wait(t.Context(), root)
	expect.NoError(t, err)
	expect.Equal(t, "the child's result", string(s.Outcomes()[1].Result), `"`+secret+" "+secret+`"`)
	bad := s.push(`raw(b'{"result": "`+secret+`",}\n')`, slmq.Attempts(1))
	_, err = s.queue().Wait(t.Context(), bad)
	expect.ErrorContains(t, err, "bad line")

	var stored []byte
	expect.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // a directory has none
		stored = append(stored, data...)
		return err
	}))
	expect.Equal(t, "the error is stored", bytes.Contains(stored, []byte("bad line")), true)
	expect.Equal(t, "the secret is stored", bytes.Contains(stored, []byte(secret)), false)
}

func TestAWrapperMaySkipOrRepeatAWarmJob(t *testing.T) {
	t.Parallel()
	wrapper := events.NewStrategy("wrapper", func(bus *events.Bus) {
		bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
			execute := e.Execute
			e.Execute = func(ctx context.Context) error {
				if e.Key == "skip" {
					return nil
				}
				return errors.Join(execute(ctx), execute(ctx))
			}
		})
	})
	s := startSite(t, setup{options: queuemanager.Options{Strategies: []events.Strategy{wrapper}}})
	expect.NoError(t, s.run(`note("ran")`, slmq.Key("skip")).Err)
	pid := s.pid(`note("ran")`)
	expect.Equal(t, "the runs", s.noted("ran"), []int{pid, pid})
	expect.Equal(t, "processes", s.noted("started"), []int{pid})
}

func TestOfflineAWarmProcessEndsWithItsTask(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{config: queuemanager.Config{URL: "offline:"}})
	s.RunOffline([]slmq.Handler{slmq.HandleAny(s.job)})
	s.push(`note("ran")`)
	expect.Equal(t, "the processes that ended", s.noted("ended"), s.awaitNoted("ran", 1))

	broken := newSite(t, setup{prelude: "sys.exit('no model')", config: queuemanager.Config{URL: "offline:"}})
	broken.RunOffline([]slmq.Handler{slmq.HandleAny(broken.job)})
	_, err := broken.queue().Push(t.Context(), "job", "")
	expect.ErrorContains(t, err, "no model")
}
