package txn_test

import (
	"errors"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/store/txn"
)

func newStore(t *testing.T) adapters.Store {
	broker, err := sqlite.Adapter{}.Connect("sqlite:"+filepath.Join(t.TempDir(), "slmq.db"), adapters.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = broker.Close() })
	return broker.(adapters.Store)
}

// increment adds to a counter twice, reading its own write, and then ends with err.
func increment(part string, err error) txn.Job {
	return txn.Job{Part: part, Do: func(tx *txn.Tx) error {
		for range 2 {
			n, _ := strconv.Atoi(string(tx.Get("n")))
			tx.Put(adapters.Write{Name: "n", Value: []byte(strconv.Itoa(n + 1))})
		}
		return err
	}}
}

func expect(t *testing.T, store adapters.Store, part, want string) {
	t.Helper()
	records, _, err := store.Get(t.Context(), []adapters.Key{{Part: part, Name: "n"}})
	if err != nil || string(records[0].Value) != want {
		t.Fatalf("got %v and the error %v, want %q", records, err, want)
	}
}

func TestNoUpdateIsLost(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	var writers sync.WaitGroup
	for range 5 {
		writers.Go(func() {
			for range 10 {
				if err := batch.First(txn.Run(t.Context(), store, increment("a", nil), increment("b", nil), increment("a", nil))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	expect(t, store, "a", "200")
	expect(t, store, "b", "100")
}

func TestJobThatFailsWritesNothingAndStopsNoOther(t *testing.T) {
	t.Parallel()
	store, refusal := newStore(t), errors.New("no")
	errs := txn.Run(t.Context(), store, increment("a", refusal), increment("b", nil))
	if !errors.Is(batch.At(errs, 0), refusal) || batch.At(errs, 1) != nil {
		t.Fatalf("got the errors %v", errs)
	}
	expect(t, store, "a", "")
	expect(t, store, "b", "2")
}
