package sqlite

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// hasInode tells whether a path certainly names a file. Unlike [os.Stat] it does not ask for the
// file's times. Once Linux has told those, it changes them with the next write, and so the
// next sync has to write the inode too.
func hasInode(file fs.FileInfo, path string) bool {
	var current unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &current) != nil {
		return false
	}
	known := file.Sys().(*syscall.Stat_t)
	return current.Ino == known.Ino && unix.Mkdev(current.Dev_major, current.Dev_minor) == uint64(known.Dev) //nolint:unconvert // it has 32 bits on some systems
}
