package limits

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/txn"
)

// Policy is what decides which of a queue's tasks start. Workers bring it with each claim. They also
// record it in the store, since only they know the limits of jobs that are defined in Go, and the queue's
// backlog has to be known while none of them runs.
type Policy struct {
	Queue *adapters.Rule            `json:"queue,omitempty"`
	Jobs  map[string]*adapters.Rule `json:"jobs,omitempty"` // under each of a job's names
	Fair  bool                      `json:"fair,omitempty"`
}

// NewPolicy takes limits that may be nil.
func NewPolicy(l *adapters.Limits, fair bool) Policy {
	if l == nil {
		return Policy{Fair: fair}
	}
	return Policy{l.Queue, l.Jobs, fair}
}

// Limits returns the policy's rules, without a digest.
func (p Policy) Limits() *adapters.Limits { return &adapters.Limits{Queue: p.Queue, Jobs: p.Jobs} }

// Over returns the policy, with what it leaves open taken from another.
func (p Policy) Over(other Policy) Policy {
	merged := Policy{Queue: p.Queue, Jobs: map[string]*adapters.Rule{}, Fair: p.Fair || other.Fair}
	if merged.Queue == nil {
		merged.Queue = other.Queue
	}
	own := map[string]*adapters.Rule{}
	for _, rule := range p.Jobs {
		own[rule.Name] = rule
	}
	for name, rule := range other.Jobs {
		merged.Jobs[name] = rule
		if own[rule.Name] != nil { // the name may be an alias, which only the other knows
			merged.Jobs[name] = own[rule.Name]
		}
	}
	maps.Copy(merged.Jobs, p.Jobs)
	return merged
}

func policyKey(queue string) adapters.Key {
	return adapters.Key{Part: "policy/" + queue, Name: "policy"}
}

// RecordedPolicy returns what the queue's workers have recorded.
func RecordedPolicy(ctx context.Context, store adapters.Store, queue string) (Policy, error) {
	records, _, err := store.Get(ctx, []adapters.Key{policyKey(queue)})
	if err != nil {
		return Policy{}, err
	}
	return decodePolicy(records[0].Value)
}

const policyVersion = 1

// policyRecord is a policy as it is stored.
type policyRecord struct {
	Version int `json:"version"`
	Policy
}

var errNewerPolicy = errors.New("a newer slmq has recorded the queue's limits; upgrade this one")

func decodePolicy(value []byte) (Policy, error) {
	if len(value) == 0 {
		return Policy{}, nil
	}
	var record policyRecord
	err := json.Unmarshal(value, &record)
	switch {
	case record.Version > policyVersion:
		return Policy{}, errNewerPolicy
	case err != nil:
		return Policy{}, fmt.Errorf("the record of the queue's limits is damaged; start a worker to replace it: %w", err)
	}
	return record.Policy, nil
}

// encode returns nil for a policy that holds nothing back.
func (p Policy) encode() []byte {
	if p.Queue == nil && len(p.Jobs) == 0 && !p.Fair {
		return nil
	}
	value, _ := json.Marshal(policyRecord{policyVersion, p}) // numbers and strings always encode
	return value
}

// Record stores a worker's policy. It keeps the recorded limits of the jobs that this worker
// does not run, since other workers may. It writes nothing if nothing changes.
func (p Policy) Record(ctx context.Context, store adapters.Store, queue string, runs func(job string) bool) error {
	key := policyKey(queue)
	return batch.First(txn.Run(ctx, store, txn.Job{Part: key.Part, Reads: []string{key.Name}, Do: func(tx *txn.Tx) error {
		stored := tx.Get(key.Name)
		others, err := decodePolicy(stored)
		if errors.Is(err, errNewerPolicy) { // a damaged record, though, is replaced
			return nil
		}
		maps.DeleteFunc(others.Jobs, func(job string, _ *adapters.Rule) bool { return runs(job) })

		value := p.Over(Policy{Jobs: others.Jobs}).encode()
		if !bytes.Equal(value, stored) {
			tx.Put(adapters.Write{Name: key.Name, Value: value, Delete: value == nil})
		}
		return nil
	}}))
}
