package serve

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/support/combiner"
)

const (
	// lockTime is how long a repeat waits for a request that is under way, whose server may have died. The
	// lock only spares work: two requests that send at once still add each task once.
	lockTime = 5 * time.Second

	storeTimeout = 15 * time.Second

	recordFormat = 1
)

// record is what a store keeps of a request with an Idempotency-Key. It has neither the key nor the body.
type record struct {
	Format   int       `json:"format"`
	Digest   []byte    `json:"digest"`
	SealedBy string    `json:"sealed_by,omitempty"` // the queue whose keys open the digest
	Nonce    string    `json:"nonce"`               // in the unique keys of its lines
	Lines    []outcome `json:"lines"`

	// LockedAt is when a server began to send the lines, in Unix milliseconds on its clock, unless it has ended.
	LockedAt int64 `json:"locked_at,omitempty"`

	version int64 // in the store; zero before it is there
}

func (r *record) isComplete() bool {
	return !slices.ContainsFunc(r.Lines, func(o outcome) bool { return !o.Pushed })
}

// isLocked goes by two servers' clocks. If they differ much, the lock is only lost.
func (r *record) isLocked() bool { return time.Since(time.UnixMilli(r.LockedAt)).Abs() < lockTime }

// requestLog keeps the records of one queue.
type requestLog struct {
	store  adapters.Store
	part   string
	period time.Duration
	writer *combiner.Combiner[adapters.Txn]
}

func newRequestLog(store adapters.Store, queue string, period time.Duration) *requestLog {
	writer := combiner.New(adapters.MaxPage, func(ctx context.Context, txns []adapters.Txn) []error {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return store.Commit(ctx, txns)
	})
	return &requestLog{store: store, part: "idempotency/" + queue, period: period, writer: writer}
}

// begin returns the record of a key, which is the fresh one unless the key has one that passes the check.
// A record that is not complete is locked until end.
func (l *requestLog) begin(ctx context.Context, key string, fresh *record, check func(*record) error) (*record, error) {
	fresh.Format = recordFormat
	name, pauses := recordName(key), backoff.Curve{First: 2 * time.Millisecond, Max: 200 * time.Millisecond, Factor: 2}
	for r, polls := fresh, 1; ; polls++ {
		if r != nil {
			r.LockedAt = time.Now().UnixMilli()
			err := l.write(ctx, name, r)
			if !errors.Is(err, adapters.ErrConflict) {
				return r, err
			}
		}
		stored, err := l.read(ctx, name)
		if err == nil && stored != nil {
			err = check(stored)
		}
		switch {
		case err != nil:
			return nil, err
		case stored == nil: // it has just expired
			r = fresh
		case stored.isComplete():
			return stored, nil
		case stored.isLocked():
			r = nil
			backoff.Sleep(ctx, pauses.Delay(polls)) // the next read reports the end of the context
		default:
			r = stored
		}
	}
}

// end stores the outcomes of a record, and unlocks it. If a repeat has taken over, that is left to do so.
func (l *requestLog) end(ctx context.Context, key string, r *record) error {
	r.LockedAt = 0
	err := l.write(ctx, recordName(key), r)
	if errors.Is(err, adapters.ErrConflict) {
		return nil
	}
	return err
}

// write stores a record that nobody else has changed.
func (l *requestLog) write(ctx context.Context, name string, r *record) error {
	value, _ := json.Marshal(r) // it has nothing that could fail to encode
	write := adapters.Write{Name: name, Value: value, Expect: r.version, Version: 1 + rand.Int64N(1<<52-1), TTL: l.period}
	txn := adapters.Txn{Part: l.part, Writes: []adapters.Write{write}}
	if err := batch.First(l.writer.Do(ctx, []adapters.Txn{txn})); err != nil {
		return fmt.Errorf("recording the %s: %w", idempotencyHeader, err)
	}
	r.version = write.Version
	return nil
}

// read returns nil if there is no such record.
func (l *requestLog) read(ctx context.Context, name string) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	found, _, err := l.store.Get(ctx, []adapters.Key{{Part: l.part, Name: name}})
	if err != nil {
		return nil, fmt.Errorf("looking up the %s: %w", idempotencyHeader, err)
	}
	if found[0].Version == 0 {
		return nil, nil
	}
	r := &record{version: found[0].Version}
	if json.Unmarshal(found[0].Value, r) != nil || r.Format != recordFormat {
		return nil, fmt.Errorf("the record of this %s is damaged, or from a newer slmq", idempotencyHeader)
	}
	return r, nil
}

func recordName(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}
