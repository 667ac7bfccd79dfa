package postgres_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// A worker that held the second tree while it waited for the first would deadlock with one that
// goes the other way, and both would stand still until the server noticed.
func TestOutcomesLockTheirTreesInOneOrder(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	child := adapters.Node{Queue: "q", Message: message("")}
	for name, outcome := range map[string]func(*adapters.Delivery) adapters.Settle{
		"Burial":   attempt.Bury,
		"Children": func(d *adapters.Delivery) adapters.Settle { return attempt.Done(d, child) },
	} {
		t.Run(name, func(t *testing.T) {
			url := newURL(server)
			q := open(t, connect(t, url), "q")
			for _, id := range []string{"first", "second"} {
				root := message(id)
				root.Plan = &adapters.Plan{Children: []adapters.Node{child}}
				q.send(root)
			}
			exchange := func(most int, settles ...adapters.Settle) ([]*adapters.Delivery, error) {
				reply, err := q.Exchange(t.Context(), settles, adapters.Claim{Max: most, Lease: time.Hour})
				return reply.Deliveries, errors.Join(err, batch.First(reply.Errors))
			}
			roots, err := exchange(2)
			expect.NoError(t, err)
			children, err := exchange(2, attempt.Done(roots[0]), attempt.Done(roots[1]))
			expect.NoError(t, err)
			settles, err := q.Driver.(*tasks.Driver).WithGrowth(t.Context(), []adapters.Settle{outcome(children[0]), attempt.Done(children[1])})
			expect.NoError(t, err)

			rival, err := application(t, url).Begin(t.Context())
			expect.NoError(t, err)
			lock := func(id string) error {
				_, err := rival.Exec(t.Context(), "SELECT FROM "+schemaOf(url)+".task_states s JOIN "+schemaOf(url)+
					".task_bodies USING (seq) WHERE id = $1 FOR UPDATE OF s NOWAIT", id)
				return err
			}
			expect.NoError(t, lock("first"))
			settled := make(chan error, 1)
			go func() {
				reply, err := q.Driver.(*tasks.Driver).Table().Exchange(t.Context(), settles, adapters.Claim{Lease: time.Hour})
				settled <- errors.Join(err, batch.First(reply.Errors))
			}()
			expect.Eventually(t, "the worker waits", func() (waits bool) {
				expect.NoError(t, rival.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)").Scan(&waits))
				return waits
			})
			expect.NoError(t, lock("second"))
			expect.NoError(t, rival.Rollback(t.Context()))
			expect.NoError(t, <-settled)
		})
	}
}

// Each exchange settles two claims, one by a success and one by a burial, and the other has them the other way round.
func TestAWorkersExchangesTakeTurns(t *testing.T) {
	t.Parallel()
	url := newURL(testserver.Postgres(t))
	q := open(t, connect(t, url), "q")
	var claims [2][]*adapters.Delivery
	for i := range claims {
		q.send(message(fmt.Sprint("a", i)), message(fmt.Sprint("b", i)))
		reply, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 2, Lease: time.Hour})
		expect.NoError(t, err)
		claims[i] = reply.Deliveries
	}

	// This stops each exchange that gets as far as its burial.
	rival, err := application(t, url).Begin(t.Context())
	expect.NoError(t, err)
	_, err = rival.Exec(t.Context(), "LOCK "+schemaOf(url)+".completions")
	expect.NoError(t, err)
	settled := make(chan error, len(claims))
	for i := range claims {
		go func() {
			settles := []adapters.Settle{attempt.Done(claims[i][0]), attempt.Bury(claims[1-i][1])}
			reply, err := q.Exchange(t.Context(), settles, adapters.Claim{Lease: time.Hour})
			settled <- errors.Join(err, batch.First(reply.Errors))
		}()
	}
	var waiting, atTheBurial int
	expect.Eventually(t, "both exchanges wait", func() bool {
		const query = "SELECT count(*), count(relation) FROM pg_locks WHERE NOT granted"
		expect.NoError(t, rival.QueryRow(t.Context(), query).Scan(&waiting, &atTheBurial))
		return waiting == len(claims)
	})
	expect.Equal(t, "the exchanges that hold a claim's row and are about to ask for the other's", atTheBurial, 1)
	expect.NoError(t, rival.Rollback(t.Context()), <-settled, <-settled)
}
