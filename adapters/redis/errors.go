package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
)

var errClusterNode = errors.New(`the server is a node of a Cluster: add "cluster=true" to the URL`)

// explain marks the failures that may pass, and adds the remedy to the others.
// Written tells whether the command may have reached the server.
func (b *broker) explain(err error, written bool) error {
	refusal, answered := errors.AsType[goredis.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case answered:
		return b.explainRefusal(refusal)
	case untrusted:
		return fmt.Errorf(`%s: %w; for a private authority, add "ca=FILE" to the URL`, b.location, err)
	case alert != nil && alert.Op == "remote error": // how crypto/tls reports the server's refusal
		return fmt.Errorf(`%s: %w; for a client certificate, add "cert=FILE&key=FILE" to the URL`, b.location, err)
	case errors.Is(err, context.Canceled), errors.Is(err, errUnknownPrimary):
		return fmt.Errorf("%s: %w", b.location, err)
	case written:
		return fmt.Errorf("%s: %w: %w", b.location, adapters.ErrUnreachable, err)
	default:
		return fmt.Errorf("%s: %w: %w", b.location, adapters.ErrNotSent, err)
	}
}

func (b *broker) explainRefusal(err error) error {
	code, detail, _ := strings.Cut(strings.TrimPrefix(err.Error(), "ERR "), " ")
	redirected := code == "MOVED" || code == "ASK"
	switch {
	case !b.clustered && (redirected || strings.Contains(detail, "non local key")):
		return fmt.Errorf("%s: %w", b.location, errClusterNode)
	case redirected, isPassing(code), strings.HasPrefix(err.Error(), "ERR max number of clients"):
		return fmt.Errorf("%s: %w: %w", b.location, adapters.ErrNotSent, err)
	case code == "OOM":
		return fmt.Errorf("%s is full: raise maxmemory, shorten the history or let workers catch up: %w", b.location, err)
	case code == "SLMQVERSION":
		version, _, _ := strings.Cut(detail, " ")
		return fmt.Errorf("%s holds data of format version %.20q, and this slmq reads version 1: upgrade it", b.location, version)
	default:
		return fmt.Errorf("%s: %w", b.location, err)
	}
}

// isPassing tells whether an error code means that the server did nothing,
// because it is starting, busy or failing over.
func isPassing(code string) bool {
	return slices.Contains([]string{"LOADING", "BUSY", "READONLY", "MASTERDOWN", "NOREPLICAS", "CLUSTERDOWN", "TRYAGAIN"}, code)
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
