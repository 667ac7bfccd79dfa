package schedules

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

const (
	recordVersion = 1

	// The first release kept one record for a schedule's name, whatever its queue.
	// A schedule with no record of its own starts from that one. Another application
	// may need it too, so it is not deleted then, but left to expire.
	sharedRecordName = "state"
	sharedRecordTTL  = 30 * 24 * time.Hour
)

// record is what the store keeps of one schedule on one queue.
type record struct {
	Format int       `json:"v"`
	Spec   string    `json:"spec"`
	After  time.Time `json:"after"` // ticks up to here are dealt with
	Last   time.Time `json:"last,omitzero"`
	TaskID string    `json:"task,omitempty"`
	Claim  claim     `json:"claim,omitzero"`

	version int64           // zero until the schedule has a record of its own
	shared  adapters.Record // what this was read from in that case, if anything
}

// claim is a worker's lease on pushing a tick, with the id that the task is to have.
type claim struct {
	Tick   time.Time `json:"tick"`
	TaskID string    `json:"task"`
	Until  time.Time `json:"until"`
}

func (t *ticker) key() adapters.Key {
	return adapters.Key{Part: "schedule:" + t.Name, Name: "queue:" + t.Queue}
}

// read also returns the time on the store's clock.
func (t *ticker) read(ctx context.Context) (r record, now time.Time, err error) {
	key := t.key()
	records, now, err := t.store.Get(ctx, []adapters.Key{key, {Part: key.Part, Name: sharedRecordName}})
	if err != nil {
		return r, now, err
	}
	own, shared := records[0], records[1]
	switch {
	case own.Version != 0:
		r, err = decode(own.Value)
		r.version = own.Version
	case shared.Version != 0:
		r, err = decode(shared.Value)
		r.shared = shared
	}
	return r, now, err
}

func decode(value []byte) (record, error) {
	var r record
	if err := json.Unmarshal(value, &r); err != nil || r.Format != recordVersion {
		return r, errors.New("its record was written by a newer slmq; upgrade this one")
	}
	return r, nil
}

// write replaces the record that was read. If another worker has changed that
// meanwhile it writes nothing, which is no error: the next step reads the change.
func (t *ticker) write(ctx context.Context, r record) (written bool, err error) {
	r.Format = recordVersion
	value, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	key := t.key()
	writes := []adapters.Write{{Name: key.Name, Expect: r.version, Value: value}}
	if r.shared.Version != 0 {
		writes = append(writes, adapters.Write{
			Name: sharedRecordName, Expect: r.shared.Version, Value: r.shared.Value, TTL: sharedRecordTTL,
		})
	}
	err = batch.First(t.store.Commit(ctx, []adapters.Txn{{Part: key.Part, Writes: writes}}))
	if errors.Is(err, adapters.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
