package sqlite

import "golang.org/x/sys/windows"

func spaceOf(dir string) diskSpace {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return diskSpace{}
	}
	var available, total uint64
	if windows.GetDiskFreeSpaceEx(name, &available, &total, nil) != nil {
		return diskSpace{}
	}
	return diskSpace{total: int64(total), available: int64(available)}
}
