// Package txn runs optimistic transactions on a store: read, decide, write, and
// start again if someone else wrote first. Transactions on many partitions share
// one read and one write.
package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// maxRead is the most keys that a store reads at one instant.
const maxRead = 1000

var afterConflict = backoff.Curve{First: 100 * time.Microsecond, Max: 50 * time.Millisecond, Factor: 2}

// Job is a transaction on one partition.
type Job struct {
	Part  string
	Reads []string // fetched ahead, together with those of the other jobs

	// Do may run several times, so it starts afresh each time. If it returns an
	// error, nothing is written; after [adapters.ErrConflict] it runs again.
	Do func(tx *Tx) error
}

// Run carries out the jobs, and returns nil or an error for each. It repeats a
// job that conflicts for as long as the context lasts.
func Run(ctx context.Context, store adapters.Store, jobs ...Job) []error {
	open := make([]*Tx, len(jobs))
	for i, job := range jobs {
		open[i] = &Tx{ctx: ctx, store: store, job: job, names: slices.Clip(job.Reads)}
	}
	all := slices.Clone(open)
	for round := 0; len(open) > 0; round++ {
		if round > 1 && !backoff.Sleep(ctx, afterConflict.Delay(round-1)) {
			fail(open, fmt.Errorf("%w: the store is contended: %w", adapters.ErrUnreachable, ctx.Err()))
			break
		}
		open = attempt(ctx, store, open)
	}
	var errs []error
	for i, tx := range all {
		errs = batch.Set(errs, len(all), i, tx.err)
	}
	return errs
}

// attempt runs each transaction once, and returns those that are to run again.
func attempt(ctx context.Context, store adapters.Store, txs []*Tx) []*Tx {
	if err := refresh(ctx, store, txs); err != nil {
		fail(txs, err)
		return nil
	}
	var writers []*Tx
	var txns []adapters.Txn
	for _, tx := range txs {
		tx.Fail(tx.job.Do(tx))
		if tx.err == nil && len(tx.writes) > 0 {
			writers = append(writers, tx)
			txns = append(txns, adapters.Txn{Part: tx.job.Part, Writes: tx.writes})
		}
	}
	if len(txns) > 0 {
		for i, err := range store.Commit(ctx, txns) {
			writers[i].Fail(err)
		}
	}
	return slices.DeleteFunc(txs, func(tx *Tx) bool {
		again := errors.Is(tx.err, adapters.ErrConflict) || tx.err == nil && tx.again
		if again {
			tx.err, tx.again = nil, false
		}
		return !again
	})
}

// refresh reads all that the transactions are known to need. One that found its
// records step by step thus repeats quickly, and is not starved by shorter ones.
func refresh(ctx context.Context, store adapters.Store, txs []*Tx) error {
	var keys []adapters.Key
	for _, tx := range txs {
		tx.records, tx.writes, tx.written = make(map[string]adapters.Record, len(tx.names)), nil, nil
		names := tx.names
		tx.names = nil
		keys = append(keys, tx.missing(names)...)
	}
	records, now, err := read(ctx, store, keys)
	if err != nil {
		return err
	}
	for _, tx := range txs {
		tx.Now = now
		for i, name := range tx.names {
			tx.records[name] = records[i]
		}
		records = records[len(tx.names):]
	}
	return nil
}

func read(ctx context.Context, store adapters.Store, keys []adapters.Key) (records []adapters.Record, now time.Time, err error) {
	for chunk := range slices.Chunk(keys, maxRead) {
		var part []adapters.Record
		if part, now, err = store.Get(ctx, chunk); err != nil {
			return nil, now, err
		}
		records = append(records, part...)
	}
	return records, now, nil
}

func fail(txs []*Tx, err error) {
	for _, tx := range txs {
		tx.Fail(err)
	}
}
