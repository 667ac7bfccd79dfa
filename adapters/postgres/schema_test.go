package postgres_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func TestSchema(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"IsCreatedByManyAtOnce":    isCreatedByManyAtOnce,
		"ServesARoleWithoutDDL":    servesARoleWithoutDDL,
		"IsNotCreatedByALook":      isNotCreatedByALook,
		"OfANewerVersionIsRefused": refusesANewerSchema,
		"IsSlmqsAlone":             refusesASharedSchema,
		"IsCreatedAgainAfterADrop": isCreatedAgain,
		"SuitsLogicalReplication":  suitsLogicalReplication,
	})
}

func trySend(t *testing.T, url string) error {
	return batch.First(open(t, connect(t, url), "mail").Send(t.Context(), []adapters.Message{message("a")}))
}

func run(t *testing.T, url, statements string) {
	t.Helper()
	_, err := application(t, url).Exec(t.Context(), strings.ReplaceAll(statements, "SCHEMA_NAME", schemaOf(url)))
	expect.NoError(t, err)
}

// isCreatedByManyAtOnce uses an isolation level under which they would not see each other's work.
func isCreatedByManyAtOnce(t *testing.T, url string) {
	url = strings.Replace(url, "&schema=", "&default_transaction_isolation=serializable&schema=", 1)
	var all sync.WaitGroup
	for range 6 {
		all.Go(func() {
			if err := trySend(t, url); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	expect.Equal(t, "waiting", newApp(t, url).counts()[adapters.Waiting], 1)
}

func servesARoleWithoutDDL(t *testing.T, url string) {
	run(t, url, "CREATE ROLE app LOGIN")
	limited := strings.Replace(url, "postgres@", "app@", 1)
	err := trySend(t, limited)
	expect.ErrorContains(t, err, `run "slmq migrate"`)
	expect.Equal(t, "it may pass", errors.Is(err, adapters.ErrUnreachable), false)

	printed := connect(t, url).(adapters.SchemaPrinter).Schema()
	run(t, url, printed)
	run(t, url, printed)
	expect.ErrorContains(t, trySend(t, limited), `after "slmq migrate", a role needs the grants`)

	run(t, url, `GRANT USAGE ON SCHEMA SCHEMA_NAME TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA SCHEMA_NAME TO app;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA SCHEMA_NAME TO app`)
	a := newApp(t, limited)
	migrations, err := a.Migrate(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "migrated", migrations[0].Migrated, false)
	tx := a.begin()
	id := a.mustPushIn(tx, 1, slmq.Unique("k"), slmq.Children(slmq.NewTask("job", 2)))
	a.commit(tx)
	a.work()
	a.awaitStatus(id, slmq.StatusFinished)
}

func isNotCreatedByALook(t *testing.T, url string) {
	broker, err := postgres.Adapter{}.Connect(url, adapters.ConnectOptions{MustExist: true})
	expect.NoError(t, err)
	defer broker.Close()
	_, err = open(t, broker, "mail").Stats(t.Context())
	expect.ErrorContains(t, err, `run "slmq migrate"`)

	for _, want := range []bool{true, false} {
		migrated, err := broker.(adapters.Migrator).Migrate(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "migrated", migrated, want)
	}
	_, err = open(t, broker, "mail").Stats(t.Context())
	expect.NoError(t, err)
}

func refusesANewerSchema(t *testing.T, url string) {
	expect.NoError(t, trySend(t, url))
	execute(t, url, "UPDATE slmq_version SET version = 2")
	expect.ErrorContains(t, trySend(t, url), "upgrade slmq")
	_, err := application(t, url).Exec(t.Context(), connect(t, url).(adapters.SchemaPrinter).Schema())
	expect.ErrorContains(t, err, "has version 2")
}

func refusesASharedSchema(t *testing.T, url string) {
	run(t, url, "CREATE SCHEMA SCHEMA_NAME; CREATE TABLE SCHEMA_NAME.users ()")
	expect.ErrorContains(t, trySend(t, url), "give slmq a schema of its own")
}

func isCreatedAgain(t *testing.T, url string) {
	a := newApp(t, url)
	ran := a.work()
	a.Push("mail", 1)
	receive(t, ran)
	expect.Eventually(t, "a drop that no worker's lock defeats", func() bool {
		_, err := application(t, url).Exec(t.Context(), "DROP SCHEMA "+schemaOf(url)+" CASCADE")
		return err == nil
	})
	expect.Eventually(t, "a push", func() bool {
		_, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 5)
		return err == nil
	})
	expect.Equal(t, "the payload", receive(t, ran), 5)
}

func suitsLogicalReplication(t *testing.T, url string) {
	expect.NoError(t, trySend(t, url))
	without := ask[[]string](t, application(t, url), `SELECT ARRAY(SELECT relname::text FROM pg_class c
		WHERE relnamespace = $1::text::regnamespace AND relkind = 'r' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))`, schemaOf(url))
	expect.Equal(t, "the tables without a primary key", without, []string{})
}
