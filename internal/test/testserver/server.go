// Package testserver starts real brokers for tests and benchmarks, on free
// loopback ports, and ends them afterwards.
package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Program finds an executable in .tools/bin, where "make test" installs what is
// missing, or on the PATH. Without it the test is skipped, or fails if
// SLMQ_TEST_SERVERS is "required", as it is under "make test".
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(toolsDir(), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("SLMQ_TEST_SERVERS") == "required" {
		t.Fatalf("%s is not installed", name)
	}
	t.Skipf(`%s is not installed; "make test" installs it`, name)
	return ""
}

// toolsDir looks upwards from the working directory, which for a test is that of its package.
func toolsDir() string {
	dir, _ := os.Getwd()
	for {
		tools := filepath.Join(dir, ".tools", "bin")
		if _, err := os.Stat(tools); err == nil || dir == filepath.Dir(dir) {
			return tools
		}
		dir = filepath.Dir(dir)
	}
}

// Server is a process that listens on a loopback port.
type Server struct {
	Addr string // host:port

	t    testing.TB
	argv []string
	dir  string
	cmd  *exec.Cmd
	gone chan struct{}

	unprivileged bool // it refuses to run as root
	crashSignal  os.Signal
	probe        func() bool // tells whether it takes calls, if listening does not
}

// Start runs a program in a directory of its own, with the arguments that args
// makes of a free port, and waits until it listens.
func Start(t testing.TB, program string, args func(port string) []string) *Server {
	t.Helper()
	path, port := Program(t, program), FreePort(t)
	s := &Server{Addr: "127.0.0.1:" + port, t: t, argv: append([]string{path}, args(port)...), dir: t.TempDir(), crashSignal: os.Kill}
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// PID returns the id of the running server's process.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() { s.Stop(s.crashSignal) }

// Stop sends a signal to the server alone, and waits for it to end.
func (s *Server) Stop(signal os.Signal) {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(signal) // it may have ended by itself
		resume(s.cmd.Process)
		<-s.gone
		s.cmd = nil
	}
}

// Signal sends a signal to the running server, and to its child processes.
func (s *Server) Signal(signal os.Signal) {
	s.t.Helper()
	if err := signalFamily(s.cmd.Process, signal); err != nil {
		s.t.Fatal(err)
	}
}

// Restart kills the server if it runs, and starts it on the same port and files,
// with any further arguments for this run.
func (s *Server) Restart(args ...string) {
	s.t.Helper()
	s.Kill()
	logPath := filepath.Join(s.dir, "server.log")
	log, err := os.Create(logPath)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()

	cmd, gone := exec.Command(s.argv[0], slices.Concat(s.argv[1:], args)...), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	DieWithParent(cmd)
	if s.unprivileged {
		dropRoot(cmd)
	}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd, s.gone = cmd, gone
	go func() {
		_ = cmd.Wait() // its log says more than its status
		close(gone)
	}()
	if !s.listens() {
		output, _ := os.ReadFile(logPath)
		s.t.Fatalf("%s does not listen on %s:\n%s", s.argv[0], s.Addr, output)
	}
}

func (s *Server) listens() bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if s.ready() {
			return true
		}
		select {
		case <-s.gone:
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
	return false
}

func (s *Server) ready() bool {
	if s.probe != nil {
		return s.probe()
	}
	return accepts(s.Addr)
}
