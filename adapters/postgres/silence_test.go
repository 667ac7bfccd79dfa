//go:build unix

package postgres_test

import (
	"fmt"
	"strings"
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

// The claim waits for a table, so that its process falls silent between two of its steps.
func TestASilentClaimUnderLimitsEndsWithinALease(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	proxy, a := testserver.NewProxy(t, server.Addr), newApp(t, newURL(server))
	q := open(t, connect(t, strings.Replace(a.url, server.Addr, proxy.Addr, 1)), "mail")
	a.push(1)
	tx := a.lock("LOCK limit_slots")
	limits := &adapters.Limits{Digest: "d", Queue: &adapters.Rule{Name: "mail", Limit: adapters.Limit{Running: 5}}}
	claim := adapters.Claim{Max: 1, Lease: 4 * time.Second, Limits: limits}
	go func() { _, _ = q.Exchange(t.Context(), nil, claim) }()
	a.awaitBlocked(tx)
	proxy.Stall()
	a.commit(tx)

	a.lock(fmt.Sprintf("SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(claim_lock('mail'))", claim.Lease.Milliseconds()))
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
