package spool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// retryWindow is how long a debounced push that the broker has refused can be retried.
const retryWindow = 30 * 24 * time.Hour

var errSuperseded = errors.New("a later push may have had this task's debounce key, so it cannot be retried; delete it, or push it again")

// refusals keeps a retry in an outbox from sending an old payload after a newer one. While the last push
// with a debounce key is buried, a record names it. A retried push is sent only if it is the one named.
type refusals struct {
	store adapters.Store
	part  string
}

// debounceName returns the name of the record for a message's debounce key, or "" if it has no such key.
func debounceName(m *adapters.Message) string {
	if !isDebounced(*m) {
		return ""
	}
	return fmt.Sprintf("refused/%q/%q", m.Group, m.Plan.Debounce)
}

// supersede comes before a batch is sent. It deletes the records of the keys that are pushed anew,
// and fails each retried entry that no record names.
func (r refusals) supersede(ctx context.Context, entries []entry) error {
	var deletions []adapters.Txn
	var keys []adapters.Key
	var retried []*entry
	for i := range entries {
		e := &entries[i]
		switch name := debounceName(&e.message); {
		case name == "":
		case e.delivery.Error == "":
			deletions = append(deletions, r.txn(adapters.Write{Name: name, Delete: true}))
		default:
			keys, retried = append(keys, adapters.Key{Part: r.part, Name: name}), append(retried, e)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	if err := r.commit(ctx, deletions); err != nil || len(keys) == 0 {
		return err
	}
	records, _, err := r.store.Get(ctx, keys)
	for n, record := range records {
		if string(record.Value) != retried[n].delivery.ID {
			retried[n].err = errSuperseded
		}
	}
	return err
}

// remember comes after a batch is sent. It records the refused entries that are the last with their keys.
func (r refusals) remember(ctx context.Context, entries []entry, settles []adapters.Settle) error {
	last := map[string]*adapters.Settle{}
	for i, e := range entries {
		if name := debounceName(&e.message); name != "" && !errors.Is(e.err, errSuperseded) {
			last[name] = &settles[i]
		}
	}
	var txns []adapters.Txn
	for name, s := range last {
		if s.Verb == adapters.Bury {
			txns = append(txns, r.txn(adapters.Write{Name: name, Value: []byte(s.Delivery.ID), TTL: retryWindow}))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	return r.commit(ctx, txns)
}

func (r refusals) txn(w adapters.Write) adapters.Txn {
	w.Expect = adapters.AnyVersion
	return adapters.Txn{Part: r.part, Writes: []adapters.Write{w}}
}

func (r refusals) commit(ctx context.Context, txns []adapters.Txn) error {
	if len(txns) == 0 {
		return nil
	}
	return batch.First(r.store.Commit(ctx, txns))
}
