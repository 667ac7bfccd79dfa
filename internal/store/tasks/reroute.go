package tasks

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
	// A group's first task may be waiting, and the rest are pending. All are listed before any moves, which would
	// make the next one wait.
	pending, err := routedIDs(ctx, from, adapters.Pending)
	if err != nil {
		return 0, err
	}
	waiting, err := routedIDs(ctx, from, adapters.Waiting)
	if err != nil {
		return 0, err
	}
	for _, ids := range [][]string{waiting, pending} {
		for some := range slices.Chunk(ids, rerouteBatch) {
			n, err := reroute(ctx, from, to, some)
			moved, refusal = moved+n, cmp.Or(refusal, err)
			if errors.Is(err, adapters.ErrUnreachable) {
				return moved, err
			}
		}
	}
	return moved, refusal
}

// routedIDs returns the tasks of a status that were pushed through a router, in the order of their pushes.
func routedIDs(ctx context.Context, table adapters.Table, status adapters.Status) (ids []string, err error) {
	for query := (adapters.Query{Status: status, Limit: adapters.MaxPage}); ; {
		rows, next, err := table.List(ctx, query)
		for _, row := range rows {
			if strings.HasPrefix(row.ID, adapters.RoutedIDPrefix) && len(row.Links) == 0 {
				ids = append(ids, row.ID)
			}
		}
		if err != nil || next == "" {
			return ids, err
		}
		query.Cursor = next
	}
}

func reroute(ctx context.Context, from adapters.Table, to adapters.Driver, ids []string) (moved int, err error) {
	rows, err := from.Read(ctx, ids, true)
	if err != nil {
		return 0, err
	}
	var messages []adapters.Message
	for _, row := range rows {
		if row.State == adapters.StateReady || row.State == adapters.StateDelayed || row.State == adapters.StateInGroup {
			row.Delay = max(time.Until(row.DueAt), 0)
			if _, key, _ := strings.Cut(row.Debounce, "\n"); row.Unique != "" || key != "" {
				row.Plan = &adapters.Plan{Unique: row.Unique, Debounce: key}
			}
			messages = append(messages, row.Message)
		}
	}

	var deletions []adapters.Update
	errs := to.Send(ctx, messages)
	for i, m := range messages {
		failure := batch.At(errs, i)
		if _, replaced := errors.AsType[*adapters.ReplacedError](failure); failure == nil || replaced || errors.Is(failure, adapters.ErrDuplicate) {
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
