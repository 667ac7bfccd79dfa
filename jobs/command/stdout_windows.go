package command

import (
	"context"
	"io"
	"os/exec"
)

// connectStdout hands the stream to the command as it is: Windows has no SIGPIPE.
func connectStdout(cmd *exec.Cmd, stream io.Writer) (flush func(context.Context), err error) {
	cmd.Stdout = stream
	return func(context.Context) {}, nil
}
