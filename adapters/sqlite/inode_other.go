//go:build !linux

package sqlite

import "io/fs"

// hasInode leaves the question to [os.Stat].
func hasInode(fs.FileInfo, string) bool { return false }
