//go:build unix

package postgres_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// sooner is well below the 15 seconds for which pgx waits on a connection that it has given up.
const sooner = 10 * time.Second

func TestAConnectionThatStopsAnsweringFreesItsPlaceInThePool(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Postgres(t).Addr)
	q := open(t, connect(t, testserver.PostgresURL(proxy.Addr)+"&pool_max_conns=1"), "q")
	expect.NoError(t, q.checkWithin(time.Minute))

	proxy.Stall()
	expect.ErrorIs(t, q.checkWithin(200*time.Millisecond), adapters.ErrUnreachable)
	expect.NoError(t, q.checkWithin(sooner))
}

func TestCloseDoesNotWaitForAFrozenServer(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	broker := connect(t, testserver.PostgresURL(server.Addr))
	q := open(t, broker, "q")
	expect.NoError(t, q.checkWithin(time.Minute))

	server.Signal(syscall.SIGSTOP)
	expect.ErrorIs(t, q.checkWithin(200*time.Millisecond), adapters.ErrUnreachable)
	start := time.Now()
	expect.NoError(t, broker.Close())
	if took := time.Since(start); took > sooner {
		t.Errorf("Close took %v", took)
	}
}
