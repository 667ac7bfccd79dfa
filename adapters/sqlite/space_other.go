//go:build !linux && !darwin && !freebsd && !windows

package sqlite

func spaceOf(string) diskSpace { return diskSpace{} }
