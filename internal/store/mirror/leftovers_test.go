package mirror_test

import (
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestBuriedMessageOfAMigratedTaskIsHiddenAndDeleted(t *testing.T) {
	on(t, func(w *world) {
		p, broker := w.start(), w.bare("a")
		migrated, plain := task("migrated").Message, task("plain").Message
		migrated.ID, plain.ID = "migrated", "plain"
		row := adapters.Row{Queue: "a", Message: migrated, State: adapters.StateBuried}
		expect.NoError(w.T, w.store.Table("a", w.history).Insert(w.Context(), []adapters.Insertion{{Rows: []adapters.Row{row}}})...)
		migrated.Tracked = true
		expect.NoError(w.T, broker.Send(w.Context(), []adapters.Message{migrated, plain})...)
		reply, err := broker.Exchange(w.Context(), nil, adapters.Claim{Max: 2, Lease: lease})
		expect.NoError(w.T, err)
		_, err = broker.Exchange(w.Context(), []adapters.Settle{attempt.Bury(reply.Deliveries[0]), attempt.Bury(reply.Deliveries[1])}, adapters.Claim{})
		expect.NoError(w.T, err, p.change(adapters.Retry, "migrated"))

		page, err := p.queue("a").List(w.Context(), adapters.Query{Status: adapters.Failed, Limit: 10})
		expect.NoError(w.T, err)
		expect.Equal(w.T, "the number of failed tasks", len(page.Tasks), 1)
		expect.Equal(w.T, "the failed task", page.Tasks[0].ID, "plain")

		expect.NoError(w.T, p.queue("a").DeleteLeftovers(w.Context()))
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Waiting: 1, adapters.Failed: 1})
		expect.Equal(w.T, "what ran", p.drain(), []string{"migrated"})
	}, withRecords)
}
