package postgres_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestDriverContract(t *testing.T) {
	t.Parallel()
	runDriverContract(t, testserver.Postgres(t, testserver.ManyConnections))
}

func TestDriverContractThroughPgBouncer(t *testing.T) {
	t.Parallel()
	runDriverContract(t, testserver.PgBouncer(t, testserver.Postgres(t), 8))
}

func runDriverContract(t *testing.T, server *testserver.Server) {
	shared := newURL(server)
	url := func(t *testing.T) string {
		// A schema takes a while to create. Limits count a job's tasks on all queues of one.
		if strings.Contains(t.Name(), "MustExist") || strings.Contains(t.Name(), "/Limit/") {
			return newURL(server)
		}
		return shared
	}
	adaptertest.Run(t, adaptertest.Harness{
		Adapter:       postgres.Adapter{},
		URL:           url,
		URLAt:         func(addr string) string { return "postgres://user:" + adaptertest.Password + "@" + addr + "/app" },
		WriteRaw:      writeRaw,
		CreatesQueues: true,
	})
}

func TestStoreContract(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t, testserver.ManyConnections)
	shared := newURL(server)
	adaptertest.RunStore(t, func(t *testing.T) adapters.Store {
		if strings.Contains(t.Name(), "Limit") { // as in runDriverContract
			return connect(t, newURL(server)).(adapters.Store)
		}
		return connect(t, shared).(adapters.Store)
	})
}

// writeRaw adds a task whose stored body is then replaced.
func writeRaw(t *testing.T, url, queue string, body []byte) {
	m := message(rand.Text())
	m.Delay = time.Hour
	q := open(t, connect(t, url), queue)
	q.send(m)
	execute(t, url, `UPDATE task_bodies SET header = coalesce($1::bytea, ''), payload = NULL WHERE id = $2`, body, m.ID)
	expect.Equal(t, "the errors of a retry", q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{m.ID}), nil)
}
