package sqlite

import "syscall"

func spaceOf(dir string) diskSpace {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil {
		return diskSpace{}
	}
	block := uint64(stat.Frsize)
	return diskSpace{total: int64(stat.Blocks * block), available: int64(stat.Bavail * block)}
}
