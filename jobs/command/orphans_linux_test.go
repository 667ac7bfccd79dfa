package command_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/jobs/command"
)

// A subreaper inherits its descendants' orphans, as a container's first process
// does. That holds for the whole process, so this test does not run in parallel.
func TestAWorkerThatInheritsOrphansLeavesNoZombies(t *testing.T) {
	expect.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { expect.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()

	for script, cancelled := range map[string]bool{
		"sleep 600 & echo $!; wait":                    true,
		`sh -c 'sleep 600 & echo $!; wait' & wait`:     true,
		"sleep 0.1 > /dev/null 2>&1 & echo $!; exit 0": false,
	} {
		ctx, cancel := context.WithCancel(t.Context())
		reader, writer := io.Pipe()
		job := command.Shell(t, script)
		job.Stdout = writer
		ended := make(chan error)
		go func() { ended <- job.Execute(ctx, nil) }()
		pid, err := bufio.NewReader(reader).ReadString('\n')
		expect.NoError(t, err)
		if cancelled {
			cancel()
		}
		if err := <-ended; (err != nil) != cancelled {
			t.Errorf("%s: got %v", script, err)
		}
		cancel()
		expect.Eventually(t, "the orphan of "+script+" is gone", func() bool {
			_, err := os.Stat("/proc/" + strings.TrimSpace(pid))
			return err != nil
		})
	}
}
