package sqlite

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	codes "modernc.org/sqlite/lib"

	"github.com/slmq/go-slmq/adapters"
)

// explain names the file in an error, marks the failures that may pass, and adds
// the remedy where there is one.
func (db *database) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite:%s: %w", db.path, classify(err))
}

func classify(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return fmt.Errorf("%w: waiting for the database: %w", adapters.ErrNotSent, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, errLowSpace),
		errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return adapters.Unavailable(err)
	}

	switch extendedCodeOf(err) {
	case codes.SQLITE_READONLY_DBMOVED: // the next call opens the new file
		return adapters.Unavailable(err)
	case codes.SQLITE_IOERR_CORRUPTFS, codes.SQLITE_IOERR_DATA:
		return fmt.Errorf("%w; check the disk, and restore a backup", err)
	}
	switch codeOf(err) {
	case codes.SQLITE_BUSY, codes.SQLITE_LOCKED, codes.SQLITE_PROTOCOL, codes.SQLITE_NOMEM,
		codes.SQLITE_INTERRUPT, codes.SQLITE_ABORT, codes.SQLITE_SCHEMA:
		return adapters.Unavailable(err)
	case codes.SQLITE_FULL:
		return adapters.Unavailable(fmt.Errorf("%w; check that the disk has free space", err))
	case codes.SQLITE_IOERR: // a commit whose sync failed may still have reached the disk
		return fmt.Errorf("%w: %w; check that the disk has free space", adapters.ErrUnreachable, err)
	case codes.SQLITE_CORRUPT:
		return fmt.Errorf("%w; check the disk, and restore a backup", err)
	case codes.SQLITE_NOTADB:
		return fmt.Errorf("%w; give slmq a file of its own", err)
	case codes.SQLITE_CANTOPEN, codes.SQLITE_READONLY, codes.SQLITE_PERM:
		return fmt.Errorf("%w; this user must be able to write to the file and its directory", err)
	default:
		return err
	}
}

// isLocked tells whether another connection was in the way.
func isLocked(err error) bool {
	code := codeOf(err)
	return code == codes.SQLITE_BUSY || code == codes.SQLITE_PROTOCOL
}

// codeOf returns SQLite's primary result code for an error, or zero.
func codeOf(err error) int { return extendedCodeOf(err) & 0xff }

func extendedCodeOf(err error) int {
	var coded interface{ Code() int }
	if errors.As(err, &coded) {
		return coded.Code()
	}
	return 0
}
