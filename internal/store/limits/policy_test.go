package limits_test

import (
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/store/txn"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
)

func TestAPolicyOfVersion1IsReadAndANewerOneSpared(t *testing.T) {
	backend, err := rig.New(t, queuemanager.Config{URL: rig.SQLite(t)}, queuemanager.Options{}).Resolve("q")
	expect.NoError(t, err)
	store := func(record string) {
		expect.NoError(t, txn.Run(t.Context(), backend.Store, txn.Job{Part: "policy/q", Reads: []string{"policy"}, Do: func(tx *txn.Tx) error {
			tx.Put(adapters.Write{Name: "policy", Value: []byte(record)})
			return nil
		}})...)
	}

	store(`{"version":1,"queue":{"Name":"n","Running":1,"Starts":2,"Period":1000000000,"PerKey":true,"Keys":{"k":{"Running":3}}},"fair":true}`)
	policy, err := limits.RecordedPolicy(t.Context(), backend.Store, "q")
	expect.NoError(t, err)
	expect.Equal(t, "the policy", policy, limits.Policy{Fair: true, Queue: &adapters.Rule{
		Name: "n", Limit: adapters.Limit{Running: 1, Starts: 2, Period: time.Second},
		PerKey: true, Keys: map[string]adapters.Limit{"k": {Running: 3}},
	}})

	store(`{"version":2,"queue":"another form"}`)
	expect.NoError(t, policy.Record(t.Context(), backend.Store, "q", func(string) bool { return true }))
	_, err = limits.RecordedPolicy(t.Context(), backend.Store, "q")
	expect.ErrorContains(t, err, "upgrade")
}
