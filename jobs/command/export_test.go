//go:build unix

package command

// Shell serves the tests that need a queue manager, which imports this package.
var Shell = shell
