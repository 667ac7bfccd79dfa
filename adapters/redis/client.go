package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// backstop ends a call whose context has no earlier deadline.
	backstop = time.Minute

	// maxIdle is short because each pooled connection that a lost route has
	// silenced would otherwise cost some call its whole deadline.
	maxIdle = 15 * time.Second
)

// server is where commands go.
type server interface {
	client(ctx context.Context) (goredis.UniversalClient, error)

	// failed tells of a command's error, after which the primary may be another.
	failed(err error)

	close() error
}

// direct is a server that one client always reaches.
type direct struct{ goredis.UniversalClient }

func (d direct) client(context.Context) (goredis.UniversalClient, error) {
	return d.UniversalClient, nil
}

func (d direct) failed(err error) {
	if cluster, ok := d.UniversalClient.(*goredis.ClusterClient); ok && errors.Is(err, adapters.ErrUnreachable) {
		cluster.ReloadState(context.Background())
	}
}

func (d direct) close() error { return d.Close() }

// options leaves trying again to the caller. RESP2 spares each command a look
// for notifications.
func (c config) options(login login) *goredis.UniversalOptions {
	return &goredis.UniversalOptions{
		Addrs:                    c.addrs,
		Username:                 login.user,
		Password:                 login.password,
		Dialer:                   c.dial,
		Protocol:                 2,
		MaxRetries:               -1,
		ConnMaxIdleTime:          maxIdle,
		ReadTimeout:              backstop,
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

func (c config) newClient(addr string, login login, db int) *goredis.Client {
	options := c.options(login).Simple()
	options.Addr, options.DB = addr, db
	if c.socket {
		options.Network = "unix"
	}
	return goredis.NewClient(options)
}

func (c config) newClusterClient() *goredis.ClusterClient {
	options := c.options(c.login).Cluster()
	options.DisableRoutingPolicies = true // every command has a key
	return goredis.NewClusterClient(options)
}

// dial never fails, because go-redis prints a failed dial to standard error, and
// only a process-wide setting stops that. The connection's first use fails instead.
func (c config) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.connect(ctx, network, addr)
	if err != nil {
		return stillborn{fmt.Errorf("connect: %w", err)}, nil // go-redis strips the outermost error
	}
	if owner, ok := ctx.Value(ownerKey{}).(context.Context); ok {
		context.AfterFunc(owner, func() { _ = conn.Close() })
	}
	return conn, nil
}

type ownerKey struct{}

// owning returns a context whose end closes the connections that were dialled
// under it. Nothing else interrupts a handshake with a server that hangs.
func owning(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownerKey{}, ctx)
}

// stillborn is a connection that could not be made.
type stillborn struct{ err error }

func (s stillborn) Read([]byte) (int, error)       { return 0, s.err }
func (s stillborn) Write([]byte) (int, error)      { return 0, s.err }
func (stillborn) Close() error                     { return nil }
func (stillborn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (stillborn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (stillborn) SetDeadline(time.Time) error      { return nil }
func (stillborn) SetReadDeadline(time.Time) error  { return nil }
func (stillborn) SetWriteDeadline(time.Time) error { return nil }
