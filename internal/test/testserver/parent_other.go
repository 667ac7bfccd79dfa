//go:build !linux

package testserver

import "os/exec"

// DieWithParent does nothing: only Linux ends a process with its parent.
func DieWithParent(*exec.Cmd) {}
