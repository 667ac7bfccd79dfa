package postgres_test

import (
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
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
	withChild := adapters.Plan{Children: []adapters.Node{child}}
	followUp := adapters.Node{Queue: "q", Message: message("")}
	followUp.Job, followUp.Plan = adapters.GraphJob, &withChild
	for name, c := range map[string]struct {
		first   adapters.Plan
		outcome func(*adapters.Delivery) adapters.Settle // of the task that the first root releases
	}{
		"Burial":   {withChild, attempt.Bury},
		"Children": {withChild, func(d *adapters.Delivery) adapters.Settle { return attempt.Done(d, child) }},
		"FollowUp": {adapters.Plan{OnFinished: &followUp}, func(d *adapters.Delivery) adapters.Settle { return attempt.Done(d) }},
	} {
		t.Run(name, func(t *testing.T) {
			url := newURL(server)
			q := open(t, connect(t, url), "q")
			first, second := message("first"), message("second")
			first.Plan, second.Plan = &c.first, &withChild
			q.send(first, second)
			exchange := func(most int, settles ...adapters.Settle) ([]*adapters.Delivery, error) {
				reply, err := q.Exchange(t.Context(), settles, adapters.Claim{Max: most, Lease: time.Hour})
				return reply.Deliveries, errors.Join(err, batch.First(reply.Errors))
			}
			roots, err := exchange(2)
			expect.NoError(t, err)
			children, err := exchange(2, attempt.Done(roots[0]), attempt.Done(roots[1]))
			expect.NoError(t, err)
			settles, err := q.Driver.(*tasks.Driver).WithGrowth(t.Context(), []adapters.Settle{c.outcome(children[0]), attempt.Done(children[1])})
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

// The cancellation begins before the job has ended, and it is what then applies the job's completion.
func TestDelayOfAFollowUpCountsFromTheCompletionThatACancellationWaitedFor(t *testing.T) {
	t.Parallel()
	url := newURL(testserver.Postgres(t))
	q := open(t, connect(t, url), "q")
	root, followUp := message("root"), adapters.Node{Queue: "q", Message: message("")}
	followUp.Delay = time.Hour
	root.Plan = &adapters.Plan{OnFinished: &followUp}
	q.send(root)
	reply, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Hour})
	expect.NoError(t, err)
	job, err := application(t, url).Begin(t.Context())
	expect.NoError(t, err)
	expect.NoError(t, reply.Deliveries[0].Completer.CompleteInTx(t.Context(), postgres.Tx(job), attempt.Done(reply.Deliveries[0])))

	inspector, cancelled := adapters.Inspect(q.Driver), make(chan []error, 1)
	go func() {
		cancelled <- inspector.Change(t.Context(), adapters.Change{Action: adapters.Cancel}, []string{"root"})
	}()
	expect.Eventually(t, "the cancellation waits", func() bool {
		return ask[bool](t, job, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
	})
	ended := ask[time.Time](t, job, "SELECT clock_timestamp()")
	expect.NoError(t, job.Commit(t.Context()))
	expect.ErrorIs(t, batch.First(<-cancelled), adapters.ErrWrongStatus)

	page, err := inspector.List(t.Context(), adapters.Query{Status: adapters.Pending, Limit: 1})
	expect.NoError(t, err)
	if delay := page.Tasks[0].DueAt.Sub(ended); delay < time.Hour {
		t.Errorf("the follow-up is due %v after the job's end, want an hour or more", delay)
	}
}
