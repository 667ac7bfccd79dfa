package redis

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
)

const refusedForGood, notSent, maybeSent = "refusal", "not sent", "maybe sent"

func classOf(err error) string {
	switch {
	case errors.Is(err, adapters.ErrNotSent):
		return notSent
	case errors.Is(err, adapters.ErrUnreachable):
		return maybeSent
	default:
		return refusedForGood
	}
}

// errorReply is a server's error, as go-redis returns it.
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

// TestRepliesAreClassified has every error code of Redis and Valkey, except those
// of commands that slmq never sends: streams, blocking pops, MIGRATE and the like.
func TestRepliesAreClassified(t *testing.T) {
	for want, replies := range map[string][]errorReply{
		notSent: {
			"LOADING Redis is loading the dataset in memory",
			"BUSY Redis is busy running a script.",
			"MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk.",
			"MISCONF Errors writing to the AOF file: No space left on device",
			"OOM command not allowed when used memory > 'maxmemory'.",
			"READONLY You can't write against a read only replica.",
			"REDIRECT 127.0.0.1:6380",
			"MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
			"NOREPLICAS Not enough good replicas to write.",
			"CLUSTERDOWN The cluster is down",
			"CLUSTERDOWN Hash slot not served",
			"TRYAGAIN Multiple keys request during rehashing of slot",
			"MOVED 3999 127.0.0.1:6381",
			"ASK 3999 127.0.0.1:6381",
			"ERR max number of clients reached",
			"ERR max number of clients + cluster connections reached",
			"ERR Script killed by user with SCRIPT KILL...",
		},
		refusedForGood: {
			"NOAUTH Authentication required.",
			"WRONGPASS invalid username-password pair or user is disabled.",
			"NOPERM this user has no permissions to run the 'evalsha' command",
			"DENIED Redis is running in protected mode",
			"NOPROTO unsupported protocol version",
			"NOSCRIPT No matching script. Please use EVAL.", // run answers it with the source
			"CROSSSLOT Keys in request don't hash to the same slot",
			"WRONGTYPE Operation against a key holding the wrong kind of value",
			"EXECABORT Transaction discarded because of previous errors.",
			"BUSYKEY Target key name already exists.", // no kin of BUSY
			"ERR DB index is out of range",
			"ERR AUTH <password> called without any password configured for the default user.",
			"ERR Protocol error: invalid bulk length",
			"ERR This instance has cluster support disabled",
			"ERR unknown command 'evalsha'",
			"SLMQVERSION 2",
		},
	} {
		for _, reply := range replies {
			if got := classOf((&broker{clustered: true}).explain(reply, true)); got != want {
				t.Errorf("%s: got %s, want %s", reply, got, want)
			}
		}
	}
	for _, reply := range []errorReply{"MOVED 1 127.0.0.1:6381", "ASK 1 127.0.0.1:6381"} {
		if err := new(broker).explain(reply, true); !errors.Is(err, errClusterNode) || classOf(err) != refusedForGood {
			t.Errorf("%s, to a URL that names no Cluster: got %v", reply, err)
		}
	}
}

func TestClientErrorsAreClassified(t *testing.T) {
	alert := func(text string) error { return &net.OpError{Op: "remote error", Err: errors.New(text)} }
	passing := []error{
		io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded, os.ErrDeadlineExceeded, net.ErrClosed,
		syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, syscall.EHOSTUNREACH, syscall.EMFILE,
		syscall.ENOENT,                  // a socket's file is gone while its server restarts
		&net.DNSError{IsNotFound: true}, // so is a container's name
		goredis.ErrPoolTimeout, goredis.ErrPoolExhausted, goredis.ErrClusterTopologyUnhealthy,
		goredis.ErrClosed, // the client of a deposed primary
		alert("tls: internal error"),
	}
	refusals := []error{
		context.Canceled, errUnknownPrimary, errNoTLS, goredis.ErrCrossSlot,
		&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}},
		&tls.CertificateVerificationError{Err: x509.HostnameError{Certificate: new(x509.Certificate), Host: "a"}},
		alert("tls: certificate required"), alert("tls: bad certificate"), alert("tls: handshake failure"),
	}
	b := &broker{plainTCP: true}
	for written, class := range map[bool]string{false: notSent, true: maybeSent} {
		for want, errs := range map[string][]error{class: passing, refusedForGood: refusals} {
			for _, err := range errs {
				if got := classOf(b.explain(err, written)); got != want {
					t.Errorf("%v, written %t: got %s, want %s", err, written, got, want)
				}
			}
		}
	}
}
