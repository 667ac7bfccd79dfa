package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// program is a command line whose program has been found.
type program struct {
	path string
	args []string
	env  []string
}

func findProgram(args []string) (program, error) {
	path, err := exec.LookPath(args[0])
	if err != nil {
		err = fmt.Errorf("cannot run %q: %w", args[0], errors.Unwrap(err))
		if strings.Contains(args[0], " ") {
			err = fmt.Errorf("%w; no shell is involved, so give each argument apart, or run sh -c", err)
		}
		return program{}, err
	}
	return program{path: path, args: slices.Clone(args), env: slices.DeleteFunc(os.Environ(), describesTask)}, nil
}

// describesTask spots the variables that a worker which is itself a command job must not pass on.
func describesTask(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, factPrefix) || strings.HasPrefix(name, "SLMQ_") && strings.HasSuffix(name, "_FD")
}

// command returns a command that the end of the context terminates.
func (p program) command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.path)
	cmd.Args, cmd.Env, cmd.WaitDelay = p.args, slices.Clip(p.env), killTimeout
	return cmd
}

// passFile gives the command one more descriptor, and its number in a variable.
func passFile(cmd *exec.Cmd, variable string, file *os.File) {
	const first = 3 // after standard input, output and error
	cmd.Env = append(cmd.Env, fmt.Sprintf("%s=%d", variable, first+len(cmd.ExtraFiles)))
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
}

// run runs a command that was made with the context, and calls started once it has a process.
func run(ctx context.Context, cmd *exec.Cmd, started func()) error {
	// Linux takes the end of the thread that started a process for the death of
	// its parent, so no other goroutine may get this thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	isolate(cmd)
	untie, err := startTied(cmd)
	if err != nil {
		return err
	}
	defer untie()
	started()
	err = cmd.Wait()
	if ctx.Err() != nil {
		killGroup(cmd)
	}
	go reapGroup(cmd)
	return err
}
