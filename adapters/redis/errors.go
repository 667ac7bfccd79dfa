package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	v1 "github.com/slmq/go-slmq/adapters/redis/internal/v1"
)

var errClusterNode = errors.New(`the server is a node of a Cluster: add "cluster=true" to the URL`)

// explain marks the failures that may pass, and adds the remedy to the others.
// Written tells whether the command may have reached the server.
func (b *broker) explain(err error, written bool) error {
	reply, answered := errors.AsType[goredis.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case answered:
		return fmt.Errorf("%s: %w", b.location, b.explainReply(reply))
	case isForAnotherHost(err):
		return fmt.Errorf("%s: %w; the URL's host must be a name that the certificate holds", b.location, err)
	case untrusted:
		return fmt.Errorf(`%s: %w; for a private authority, add "ca=FILE" to the URL`, b.location, err)
	case refusesHandshake(err):
		return fmt.Errorf(`%s: %w; for a client certificate, add "cert=FILE&key=FILE" to the URL`, b.location, err)
	case errors.Is(err, context.Canceled), errors.Is(err, errUnknownPrimary), errors.Is(err, errNoTLS):
		return fmt.Errorf("%s: %w", b.location, err)
	case written:
		return fmt.Errorf("%s: %w: %w", b.location, adapters.ErrUnreachable, err)
	case b.plainTCP && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)):
		return fmt.Errorf("%s: %w: %w; if the server expects TLS, write rediss://", b.location, adapters.ErrNotSent, err)
	default:
		return fmt.Errorf("%s: %w: %w", b.location, adapters.ErrNotSent, err)
	}
}

// refusesHandshake tells whether the server sent a TLS alert that blames the client.
func refusesHandshake(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" && alert.Err.Error() != "tls: internal error"
}

// explainReply classifies an error that the server answered with. Scripts declare
// their needs in their first line, so a server that cannot take one runs none of it.
func (b *broker) explainReply(err error) error {
	text := strings.TrimPrefix(err.Error(), "ERR ")
	code, detail, _ := strings.Cut(text, " ")
	redirected := code == "MOVED" || code == "ASK"
	switch {
	case !b.clustered && (redirected || strings.Contains(detail, "non local key")):
		return errClusterNode
	case redirected, isPassing(code), strings.HasPrefix(text, "max number of clients"):
		return fmt.Errorf("%w: %w", adapters.ErrNotSent, err)
	case strings.HasPrefix(text, "Script killed"): // possible only before its first write
		return fmt.Errorf("%w: %w", adapters.ErrNotSent, err)
	case code == "MISCONF":
		return adapters.Unavailable(fmt.Errorf("the server cannot save, so check its disk: %w", err))
	case code == "OOM":
		return adapters.Unavailable(fmt.Errorf(
			"the server is full: raise maxmemory, shorten the history or let workers catch up: %w", err))
	case code == "SLMQVERSION":
		version, _, _ := strings.Cut(detail, " ")
		if version == "1" || version == v1.CopyVersion {
			return adapters.ErrOutdated
		}
		return fmt.Errorf("it holds data of format version %.20q, and this slmq reads version 2: upgrade slmq", version)
	}
	for _, known := range remedies {
		if strings.Contains(text, known.symptom) {
			return fmt.Errorf("%s: %w", known.advice, err)
		}
	}
	return err
}

const needsNewerServer = "slmq needs Redis 7 or Valkey, and an older Redis or Dragonfly cannot run its scripts"

// remedies are for refusals whose own text does not tell what to change.
var remedies = []struct{ symptom, advice string }{
	{"unexpected symbol near '#'", needsNewerServer},
	{"script tried accessing undeclared key", needsNewerServer},
	{"cluster support disabled", `the server is not part of a Cluster: remove "cluster" from the URL`},
	{"unknown command 'sentinel'", `the server is not a sentinel: give the sentinels' addresses, or remove "sentinel" from the URL`},
	{"unknown command 'evalsha'", `the server runs no scripts; if it is a sentinel, add "sentinel=NAME" to the URL`},
	{"NOAUTH", `the server wants a login: write redis://USER:PASSWORD@HOST, or "sentinel-password" for a sentinel`},
}

// isPassing tells whether an error code means that the server did nothing,
// because it is starting, busy or failing over.
func isPassing(code string) bool {
	return slices.Contains([]string{
		"LOADING", "BUSY", "READONLY", "REDIRECT", "MASTERDOWN", "NOREPLICAS", "CLUSTERDOWN", "TRYAGAIN",
	}, code)
}

// abandon records that the n entries from first on have failed, and that those
// after them are not sent.
func (b *broker) abandon(errs []error, first, n int, err error) []error {
	unsent := err
	if errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent) {
		unsent = fmt.Errorf("%s: %w, after an earlier part of the batch failed", b.location, adapters.ErrNotSent)
	}
	for i := first; i < len(errs); i++ {
		if errs[i] = unsent; i < first+n {
			errs[i] = err
		}
	}
	return errs
}
