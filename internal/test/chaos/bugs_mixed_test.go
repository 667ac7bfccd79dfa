//go:build unix

package chaos

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// smallPayload is the most that the table with the planted bugs takes, so that it meets many blobs.
const smallPayload = 8 << 10

// These bugs strike every task that uses their feature, so each is known by what the checker says.
func TestTheCheckerFindsPlantedBugsInFeatures(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.features.MaxPayload = smallPayload
	h := runCampaign(t, s, plan{seed: 1, tasks: 1000, faults: 1, rate: 80, producers: 1, workers: 2, slots: 10, buggy: true})
	violations, _ := check(h)
	for _, planted := range []struct {
		name   string
		breaks rule
		says   string
	}{
		{"lets a group's tasks overlap", disordered, "was taken by"},
		{"lets a group's tasks overtake", disordered, "which joined the group"},
		{"ignores a running limit", overLimit, "in " + limitedJob},
		{"ignores a rate", overLimit, "in " + ratedJob},
		{"ignores a unique key", keyShared, "was taken by"},
		{"keeps the first debounced payload", stale, ""},
		{"stores a tick twice", doubled, "two ids"},
		{"ignores a cancellation", disobeyed, "despite the cancel"},
		{"counts a task too many", miscounted, "counts"},
		{"forgets a blob", leftBehind, "its blob"},
		{"keeps a row that it says is deleted", leftBehind, "the store still has"},
	} {
		found := slices.DeleteFunc(slices.Clone(violations), func(v violation) bool {
			return v.rule != planted.breaks || !strings.Contains(v.detail, planted.says)
		})
		t.Logf("an adapter that %s: %d times %q", planted.name, len(found), planted.breaks)
		if len(found) == 0 {
			t.Errorf("the checker passes an adapter that %s", planted.name)
		}
	}
}

// carelessTable has a planted bug for each of the rules about features.
type carelessTable struct {
	adapters.Table
	debounced *sync.Map // the keys that this process has pushed
}

func (t carelessTable) Insert(ctx context.Context, insertions []adapters.Insertion) (errs []error) {
	for i, insertion := range insertions {
		errs = batch.Set(errs, len(insertions), i, t.insert(ctx, slices.Clone(insertion.Rows)))
	}
	return errs
}

func (t carelessTable) insert(ctx context.Context, rows []adapters.Row) error {
	root := &rows[0]
	if size := len(root.Payload); size > smallPayload {
		return &adapters.TooLargeError{Size: size, Limit: smallPayload}
	}
	insertions := []adapters.Insertion{{Rows: rows}}
	switch schedule, _ := tickOf(nameOf(root.Metadata)); {
	case schedule == groupedSchedule:
		second := *root
		second.ID, second.Unique, second.UniqueFor = root.ID+"x", "", 0
		insertions = append(insertions, adapters.Insertion{Rows: []adapters.Row{second}})
	case root.Debounce != "":
		if _, isKnown := t.debounced.LoadOrStore(root.Debounce, true); isKnown {
			return nil
		}
	case schedule == "":
		root.GroupKey, root.Unique, root.UniqueFor = "", "", 0
	}
	return batch.First(t.Table.Insert(ctx, insertions))
}

func (t carelessTable) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	for _, s := range settles {
		if s.Verb == adapters.Done && s.Delivery.Blob != "" {
			s.Delivery.Blob = ""
		}
	}
	claim.Limits = nil
	return t.Table.Exchange(ctx, settles, claim)
}

// Update ignores cancellations, and the deletion of finished tasks.
func (t carelessTable) Update(ctx context.Context, updates []adapters.Update) (errs []error) {
	for i, u := range updates {
		rows, err := t.Read(ctx, []string{u.ID}, false)
		if err == nil && u.To != adapters.StateBuried && (!u.Delete || rows[0].State != adapters.StateRan) {
			err = batch.First(t.Table.Update(ctx, []adapters.Update{u}))
		}
		errs = batch.Set(errs, len(updates), i, err)
	}
	return errs
}

func (t carelessTable) Stats(ctx context.Context) (adapters.Stats, error) {
	stats, err := t.Table.Stats(ctx)
	if err == nil {
		stats.Counts[adapters.Finished]++
	}
	return stats, err
}
