// Package scripttest runs the scripts that test command-line programs as real
// processes. It adds a few commands to those of testscript.
package scripttest

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// Command is a command of a script.
type Command = func(ts *testscript.TestScript, negated bool, args []string)

// T returns the test of a script.
func T(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

type testKey struct{}

// Run runs the scripts in testdata. Besides the given commands, they have:
//
//	exits STATUS PROGRAM ARG...     runs a program, which must exit so
//	until PATTERN PROGRAM ARG...    runs a program until its output matches
//	keep NAME [FILE]                sets a variable to the last output, or a file
//	signal TERM|INT|HUP|KILL        signals the newest background program
func Run(t *testing.T, commands map[string]Command) {
	if runtime.GOOS == "windows" {
		t.Skip("the scripts need sh and signals")
	}
	all := map[string]Command{"exits": exits, "until": until, "keep": keep, "signal": signal}
	maps.Copy(all, commands)
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: all, RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Values[testKey{}] = env.T()
		env.Setenv("TZ", "UTC")
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return nil
	}})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Check(err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", status, args[0])
	}
}

func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		err := ts.Exec(args[1], args[2:]...)
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("the output never matched %s (last error: %v)", args[0], err)
		}
	}
}

func keep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile(append(args, "stdout")[1])))
}

func signal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "KILL": syscall.SIGKILL}
	running := ts.BackgroundCmds()
	ts.Check(running[len(running)-1].Process.Signal(signals[args[0]]))
}
