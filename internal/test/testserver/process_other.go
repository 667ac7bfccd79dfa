//go:build !linux

package testserver

import (
	"os"
	"os/exec"
)

// DieWithParent does nothing: only Linux ends a process with its parent.
func DieWithParent(*exec.Cmd) {}

// Elsewhere than on Linux, tests do not run as root, and signals reach no child process.

func dropRoot(*exec.Cmd)                                      {}
func giveAway(string) error                                   { return nil }
func signalFamily(parent *os.Process, signal os.Signal) error { return parent.Signal(signal) }
func resume(*os.Process)                                      {}
