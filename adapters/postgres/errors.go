package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/slmq/go-slmq/adapters"
)

// SQLSTATE codes, under their names in PostgreSQL's manual.
const (
	protocolViolation     = "08P01" // PgBouncer's code for all of its own errors
	readOnlyTransaction   = "25006"
	inFailedTransaction   = "25P02"
	idleInTransaction     = "25P03"
	invalidSchemaName     = "3F000"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	undefinedFunction     = "42883"
	undefinedTable        = "42P01"
	diskFull              = "53100"
	lockNotAvailable      = "55P03"
)

// passingClasses are the classes of codes that a repeat may not meet: connection exceptions, rollbacks,
// insufficient resources, objects in use, operator intervention and system errors.
var passingClasses = []string{"08", "40", "53", "55", "57", "58"}

// poolerRefusals are the texts of those errors of PgBouncer that do not pass.
var poolerRefusals = []string{
	"authentication failed", "no such database", "no such user", "unsupported startup parameter", "not allowed", "config error",
}

// sqlState returns the code of an error from the server, by pgx or by lib/pq, or "".
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

func gaveWay(err error) bool {
	return sqlState(err) == deadlockDetected || sqlState(err) == lockNotAvailable
}

// rolledBack tells whether an error proves that a transaction did not commit.
func rolledBack(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.SeverityUnlocalized == "ERROR" || pgconn.SafeToRetry(err)
}

func isSchemaGone(err error) bool {
	return slices.Contains([]string{invalidSchemaName, undefinedFunction, undefinedTable}, sqlState(err))
}

// explain names the database in an error, marks the failures that may pass, and adds the remedy to the others.
func (b *broker) explain(err error, mayHaveCommitted bool) error {
	if err == nil {
		return nil
	}
	if isSchemaGone(err) {
		b.identity.Store(nil) // the next call creates it, or says why not
		err = adapters.Unavailable(fmt.Errorf("%w: %w", errSchemaGone, err))
	} else {
		err = classify(err, mayHaveCommitted)
	}
	return fmt.Errorf("%s: %w", b.location, err)
}

func classify(err error, mayHaveCommitted bool) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = answer // without the tries that came before it, such as one with TLS
	}
	code := sqlState(err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case untrusted:
		return fmt.Errorf(`%w; for a private authority, add "sslrootcert=FILE" to the URL`, err)
	case code == "" && strings.Contains(err.Error(), "server refused TLS connection") && !strings.Contains(err.Error(), "\n"):
		return fmt.Errorf(`%w; turn on "ssl" at the server, or change "sslmode" in the URL`, err)
	case code == insufficientPrivilege:
		return fmt.Errorf(`%w; after "slmq migrate", a role needs the grants that slmq's page on Postgres lists`, err)
	case code != "" && !isPassing(code, err.Error()):
		return err
	case mayHaveCommitted:
		return fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
	case code == diskFull:
		return adapters.Unavailable(fmt.Errorf("%w; check that the server's disk has free space", err))
	case code == readOnlyTransaction:
		return adapters.Unavailable(fmt.Errorf("%w; the URL must lead to the primary, or list all hosts", err))
	default:
		return fmt.Errorf("%w: %w", adapters.ErrNotSent, err)
	}
}

func isPassing(code, text string) bool {
	if code == protocolViolation {
		return !slices.ContainsFunc(poolerRefusals, func(refusal string) bool { return strings.Contains(text, refusal) })
	}
	return code == readOnlyTransaction || code == idleInTransaction || slices.Contains(passingClasses, code[:min(len(code), 2)])
}

// maxText lets any two texts share an entry of an index.
const maxText = 1000

func isText(s string) bool {
	return len(s) <= maxText && utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

// checkText refuses what would make the server refuse a whole batch.
func checkText(what, s string) error {
	if !isText(s) {
		return fmt.Errorf("on Postgres, the %s %.40q must be up to %d bytes of UTF-8 text without NUL", what, s, maxText)
	}
	return nil
}

// findable returns ids in which those that no row can have are empty.
func findable(ids []string) []string {
	ids = append([]string{}, ids...)
	for i, id := range ids {
		if !isText(id) {
			ids[i] = ""
		}
	}
	return ids
}
