package blobs

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"github.com/slmq/go-slmq/adapters"
)

func TestWhichErrorsOfADirectoryMayPass(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{
		syscall.EIO: true, syscall.ESTALE: true, syscall.ENOTCONN: true, syscall.EHOSTDOWN: true, syscall.ETIMEDOUT: true,
		syscall.EMFILE: true, syscall.ENFILE: true, syscall.ENOSPC: true, syscall.EDQUOT: true,
		syscall.EACCES: false, syscall.EPERM: false, syscall.EROFS: false, syscall.ENOTDIR: false, syscall.EEXIST: false,
	} {
		err := markPassing(&fs.PathError{Op: "write", Path: "blob", Err: errno})
		if errors.Is(err, adapters.ErrUnreachable) != want || !errors.Is(err, errno) {
			t.Errorf("%v: got %v, and want passing to be %v", errno, err, want)
		}
	}
}
