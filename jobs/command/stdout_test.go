//go:build unix

package command_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/jobs/command"
)

// pipedShell is shell with a pipe for its standard output.
func pipedShell(t *testing.T, script string) (job *command.Job, reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	expect.NoError(t, err)
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	job = command.Shell(t, script)
	job.Stdout = writer
	return job, reader, writer
}

func TestACommandOutlivesTheReaderOfItsOutput(t *testing.T) {
	t.Parallel()
	job, reader, writer := pipedShell(t, "cat")
	reader.Close()
	expect.NoError(t, job.Execute(t.Context(), make([]byte, 1<<20)))

	job.Stdout = struct{ io.Writer }{writer} // not a file
	expect.NoError(t, job.Execute(t.Context(), make([]byte, 1<<20)))
}

func TestAllOutputIsWrittenBeforeTheTaskEnds(t *testing.T) {
	t.Parallel()
	job, reader, writer := pipedShell(t, "cat")
	input := strings.Repeat("output\n", 100_000)
	go func() {
		defer writer.Close()
		if err := job.Execute(t.Context(), []byte(input)); err != nil {
			t.Error(err)
		}
	}()
	output, err := io.ReadAll(reader)
	if err != nil || string(output) != input {
		t.Errorf("got %d of %d bytes: %v", len(output), len(input), err)
	}
}

func TestAProcessThatIsLeftRunningKeepsItsOutput(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	job, reader, _ := pipedShell(t, `read -r gate; (until [ -e "$gate" ]; do sleep 0.02; done; echo late) 2> /dev/null &`)
	expect.NoError(t, job.Execute(t.Context(), []byte(gate+"\n")))
	expect.NoError(t, os.WriteFile(gate, nil, 0o600))
	output, err := io.ReadAll(io.LimitReader(reader, 4))
	if err != nil || string(output) != "late" {
		t.Errorf("got %q, %v", output, err)
	}
}
