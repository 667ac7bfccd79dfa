package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	codes "modernc.org/sqlite/lib"

	"github.com/slmq/go-slmq/adapters"
)

// resultCode stands in for the driver's error, which only the driver can make.
type resultCode int

func (c resultCode) Code() int     { return int(c) }
func (c resultCode) Error() string { return fmt.Sprintf("result code %d", int(c)) }

func wantClass(t *testing.T, cause error, want string) {
	t.Helper()
	err, got := classify(cause), "refusal"
	if errors.Is(err, adapters.ErrNotSent) {
		got = "not sent"
	} else if errors.Is(err, adapters.ErrUnreachable) {
		got = "maybe sent"
	}
	if got != want || !errors.Is(err, cause) {
		t.Errorf("%v became %q (%s), want %s", cause, err, got, want)
	}
}

// TestResultCodesAreClassified covers every primary code that is an error, and
// the extended ones that depart from theirs or that an operator is likely to meet.
func TestResultCodesAreClassified(t *testing.T) {
	for class, list := range map[string][]resultCode{
		"not sent": {
			codes.SQLITE_BUSY, codes.SQLITE_BUSY_RECOVERY, codes.SQLITE_BUSY_SNAPSHOT, codes.SQLITE_BUSY_TIMEOUT,
			codes.SQLITE_LOCKED, codes.SQLITE_LOCKED_SHAREDCACHE, codes.SQLITE_PROTOCOL, codes.SQLITE_SCHEMA,
			codes.SQLITE_ABORT, codes.SQLITE_ABORT_ROLLBACK, codes.SQLITE_INTERRUPT,
			codes.SQLITE_NOMEM, codes.SQLITE_FULL, codes.SQLITE_READONLY_DBMOVED,
		},
		"maybe sent": {
			codes.SQLITE_IOERR, codes.SQLITE_IOERR_READ, codes.SQLITE_IOERR_SHORT_READ, codes.SQLITE_IOERR_WRITE,
			codes.SQLITE_IOERR_FSYNC, codes.SQLITE_IOERR_DIR_FSYNC, codes.SQLITE_IOERR_TRUNCATE, codes.SQLITE_IOERR_FSTAT,
			codes.SQLITE_IOERR_LOCK, codes.SQLITE_IOERR_NOMEM, codes.SQLITE_IOERR_DELETE_NOENT,
			codes.SQLITE_IOERR_SHMOPEN, codes.SQLITE_IOERR_SHMSIZE, codes.SQLITE_IOERR_SHMMAP,
		},
		"refusal": {
			// The file or its permissions need mending.
			codes.SQLITE_PERM, codes.SQLITE_AUTH, codes.SQLITE_NOLFS, codes.SQLITE_NOTADB,
			codes.SQLITE_CANTOPEN, codes.SQLITE_CANTOPEN_ISDIR, codes.SQLITE_CANTOPEN_FULLPATH,
			codes.SQLITE_READONLY, codes.SQLITE_READONLY_RECOVERY, codes.SQLITE_READONLY_CANTLOCK,
			codes.SQLITE_READONLY_ROLLBACK, codes.SQLITE_READONLY_CANTINIT, codes.SQLITE_READONLY_DIRECTORY,
			codes.SQLITE_CORRUPT, codes.SQLITE_CORRUPT_INDEX, codes.SQLITE_CORRUPT_SEQUENCE,
			codes.SQLITE_IOERR_CORRUPTFS, codes.SQLITE_IOERR_DATA,
			// The statement or its data is at fault.
			codes.SQLITE_ERROR, codes.SQLITE_INTERNAL, codes.SQLITE_MISUSE, codes.SQLITE_RANGE, codes.SQLITE_NOTFOUND,
			codes.SQLITE_TOOBIG, codes.SQLITE_MISMATCH, codes.SQLITE_CONSTRAINT, codes.SQLITE_CONSTRAINT_UNIQUE,
			codes.SQLITE_EMPTY, codes.SQLITE_FORMAT,
		},
	} {
		for _, code := range list {
			wantClass(t, code, class)
		}
	}
}

func TestOtherErrorsAreClassified(t *testing.T) {
	for class, list := range map[string][]error{
		"not sent": {
			context.DeadlineExceeded, context.Canceled, errLowSpace,
			syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE,
		},
		"refusal": {errClosed, adapters.ErrNotFound, fs.ErrPermission, fs.ErrNotExist, syscall.EROFS},
	} {
		for _, err := range list {
			wantClass(t, err, class)
		}
	}
}
