package tasks

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// rerouteBatch bounds the payloads that are in memory at once.
const rerouteBatch = 100

// Reroute moves the tasks that were pushed through an [adapters.Router], and wait in the wrong table, to their
// queue's driver. It returns how many it moved. A task that the driver refuses stays, and is the error.
func Reroute(ctx context.Context, from adapters.Table, to adapters.Driver) (moved int, refusal error) {
	for _, status := range []adapters.Status{adapters.Waiting, adapters.Pending} {
		for query := (adapters.Query{Status: status, Limit: rerouteBatch}); ; {
			rows, next, err := from.List(ctx, query)
			if err != nil {
				return moved, err
			}
			n, err := reroute(ctx, from, to, rows)
			if moved, refusal = moved+n, cmp.Or(refusal, err); errors.Is(err, adapters.ErrUnreachable) {
				return moved, err
			}
			if query.Cursor = next; next == "" {
				break
			}
		}
	}
	return moved, refusal
}

func reroute(ctx context.Context, from adapters.Table, to adapters.Driver, listed []adapters.Row) (moved int, err error) {
	var ids []string
	for _, row := range listed {
		if strings.HasPrefix(row.ID, adapters.RoutedIDPrefix) && len(row.Links) == 0 {
			ids = append(ids, row.ID)
		}
	}
	if len(ids) == 0 {
		return 0, nil
	}
	rows, err := from.Read(ctx, ids, true)
	if err != nil {
		return 0, err
	}
	var messages []adapters.Message
	for _, row := range rows {
		if row.State == adapters.StateReady || row.State == adapters.StateDelayed {
			row.Delay = max(time.Until(row.DueAt), 0)
			if row.Unique != "" {
				row.Plan = &adapters.Plan{Unique: row.Unique}
			}
			messages = append(messages, row.Message)
		}
	}

	var deletions []adapters.Update
	errs := to.Send(ctx, messages)
	for i, m := range messages {
		if failure := batch.At(errs, i); failure == nil || errors.Is(failure, adapters.ErrDuplicate) {
			deletions = append(deletions, adapters.Update{ID: m.ID, Delete: true})
		} else {
			err = cmp.Or(err, failure)
		}
	}
	if len(deletions) > 0 {
		err = cmp.Or(err, batch.First(from.Update(ctx, deletions)))
	}
	return len(deletions), err
}
