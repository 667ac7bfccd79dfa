//go:build !linux

package command

import "os/exec"

// startTied only starts the command: this system cannot end it with its parent.
func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }
