package command

import (
	"context"
	"os/exec"
)

// A process on Windows inherits no further descriptors, so a command there neither reads results nor sets one.

func passGraph(context.Context, *exec.Cmd) (stop func() error, err error) {
	return func() error { return nil }, nil
}

func watchResult(context.Context, *exec.Cmd) (collect func() []byte, err error) {
	return func() []byte { return nil }, nil
}
