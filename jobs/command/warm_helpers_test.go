//go:build unix

package command_test

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// realPython looks past a version manager's shim, which takes longer to start than Python does.
var realPython = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
})

func python(t testing.TB) string {
	t.Helper()
	testserver.Program(t, "python3")
	path, err := realPython()
	expect.NoError(t, err)
	return string(path)
}

// site is a queue named "q", and a warm job that runs testdata/puppet.py in a directory of its own.
type site struct {
	*rig.Rig
	t   *testing.T
	dir string
	job *command.Warm
}

type setup struct {
	prelude string // Python, run before the process is ready
	warm    command.WarmConfig
	config  queuemanager.Config
	options queuemanager.Options
}

func newSite(t *testing.T, with setup) *site {
	t.Helper()
	s := &site{t: t, dir: t.TempDir()}
	with.warm.Command = []string{python(t), "-S", "testdata/puppet.py", s.dir, with.prelude}
	with.warm.Stderr = io.Discard
	var err error
	s.job, err = command.NewWarm(with.warm)
	expect.NoError(t, err)
	with.config.URL = cmp.Or(with.config.URL, rig.SQLite(t))
	with.config.Defaults.Concurrency = cmp.Or(with.config.Defaults.Concurrency, 1)
	s.Rig = rig.New(t, with.config, with.options)
	return s
}

// startSite is newSite with a worker.
func startSite(t *testing.T, with setup) *site {
	t.Helper()
	s := newSite(t, with)
	s.work()
	return s
}

func (s *site) work() *slmq.Worker { return s.Start(slmq.HandleAny(s.job), "q") }

func (s *site) queue() slmq.Queue { return s.Pusher().Queue("q") }

func (s *site) push(payload any, options ...slmq.Option) string {
	s.t.Helper()
	id, err := s.queue().Push(s.t.Context(), "job", payload, options...)
	expect.NoError(s.t, err)
	return id
}

// outcome waits for the first run of a task.
func (s *site) outcome(id string) (found rig.Outcome) {
	s.t.Helper()
	expect.Eventually(s.t, "task "+id+" has run", func() bool {
		for _, found = range s.Outcomes() {
			if found.ID == id {
				return true
			}
		}
		return false
	})
	return found
}

// run gives a task one attempt.
func (s *site) run(payload any, options ...slmq.Option) rig.Outcome {
	s.t.Helper()
	return s.outcome(s.push(payload, append(options, slmq.Attempts(1))...))
}

// pid runs a task that must succeed, and returns the id of the process that ran it.
func (s *site) pid(code string) int {
	s.t.Helper()
	outcome := s.run(code)
	pid, err := strconv.Atoi(string(outcome.Result))
	expect.NoError(s.t, outcome.Err, err)
	return pid
}

// noted returns the processes that have called note(name).
func (s *site) noted(name string) (pids []int) {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	for field := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

func (s *site) awaitNoted(name string, n int) []int {
	s.t.Helper()
	expect.Eventually(s.t, "enough processes have noted "+name, func() bool { return len(s.noted(name)) >= n })
	return s.noted(name)
}

// open lets the processes pass gate(name).
func (s *site) open(name string) {
	s.t.Helper()
	expect.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
}

func (s *site) status(id string) slmq.TaskInfo {
	s.t.Helper()
	task, err := s.queue().Status(s.t.Context(), id)
	expect.NoError(s.t, err)
	return task
}

// isRunning is false for a zombie too, which a container without an init may never collect.
func isRunning(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}
