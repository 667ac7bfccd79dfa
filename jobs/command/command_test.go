//go:build unix

package command

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/worker"
)

func shell(t *testing.T, script string) *Job {
	t.Helper()
	job, err := New("sh", "-c", script)
	if err != nil {
		t.Fatal(err)
	}
	job.Stdout, job.Stderr = io.Discard, io.Discard
	return job
}

func TestExitStatusChoosesTheOutcome(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]struct {
		text string
		bury bool
	}{
		"exit 0":                  {},
		"echo why >&2; exit 1":    {text: "exit status 1: why"},
		"echo wrong >&2; exit 65": {text: "exit status 65: wrong", bury: true},
		"kill -9 $$":              {text: "signal: killed"},
	} {
		// None of them reads its input, which is more than a pipe holds.
		err := shell(t, script).Execute(t.Context(), make([]byte, 1<<20))
		_, bury := errors.AsType[*events.BuryError](err)
		if (err == nil) != (want.text == "") || err != nil && err.Error() != want.text || bury != want.bury {
			t.Errorf("%s: got %v, bury %v", script, err, bury)
		}
	}
}

func TestAllOfStderrIsStreamedAndItsEndIsTheError(t *testing.T) {
	t.Parallel()
	var streamed bytes.Buffer
	job := shell(t, "cat >&2; exit 1")
	job.Stderr = &streamed
	input := strings.Repeat("noise\n", 100_000) + "the cause"
	err := job.Execute(t.Context(), []byte(input))
	if err == nil || !strings.HasSuffix(err.Error(), "noise\nthe cause") || len(err.Error()) > 2*maxTail || streamed.String() != input+"\n" {
		t.Errorf("streamed %d bytes, and got %.100v", streamed.Len(), err)
	}
}

func TestAProgramThatCannotStartIsAnError(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "program")
	if _, err := New(path); err == nil {
		t.Error("a missing program is accepted")
	}
	if err := os.WriteFile(path, []byte("#!/no/such/interpreter\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	job, err := New(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := job.Execute(t.Context(), nil); err == nil {
		t.Error("the run succeeded")
	}
}

func TestAGrandchildThatHoldsThePipesIsLeftRunning(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	job := shell(t, "exec 5<&0; sleep 600 <&5 & echo $!")
	job.Stdout = &out
	err := job.Execute(t.Context(), make([]byte, 1<<20))
	pid, _ := strconv.Atoi(strings.TrimSpace(out.String()))
	if err != nil || pid == 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Errorf("got %v, and the grandchild %d", err, pid)
	}
}

func TestCancellationReachesTheWholeGroup(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		`trap 'exit 0' TERM; (trap 'echo TERM; exit' TERM; echo ready; while :; do sleep 0.05; done) & wait`: "TERM\n",
		`trap '' TERM; sleep 600 & echo ready; wait`:                                                         "",
	} {
		// The script opens the pipe itself, so that it ends only when every process of the group has.
		pipe := filepath.Join(t.TempDir(), "pipe")
		if err := syscall.Mkfifo(pipe, 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		printed := make(chan []byte, 1)
		go func() {
			defer close(printed)
			defer cancel()
			reader, err := os.Open(pipe)
			if err != nil {
				t.Error(err)
				return
			}
			defer reader.Close()
			out := bufio.NewReader(reader)
			_, _ = out.ReadString('\n')
			cancel()
			rest, _ := io.ReadAll(out)
			printed <- rest
		}()
		if err := shell(t, "exec >'"+pipe+"'; "+script).Execute(ctx, nil); err == nil {
			t.Errorf("%s: a cancelled run succeeded", script)
		}
		if rest := <-printed; string(rest) != want {
			t.Errorf("%s: printed %q, want %q", script, rest, want)
		}
	}
	if killTimeout >= worker.StuckTimeout {
		t.Error("the worker gives up on a job before its command is killed")
	}
}

func TestProgressSpellings(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"0.25", ".25\r", "25%", " 25 % ", "1/4", "50 / 200"} {
		if got, err := parseProgress(line); got != 0.25 || err != nil {
			t.Errorf("%q is %v, %v", line, got, err)
		}
	}
	for _, line := range []string{"", "25", "-0.1", "1/0", "0/0", "NaN", "half"} {
		if got, err := parseProgress(line); err == nil {
			t.Errorf("%q is %v", line, got)
		}
	}
}
