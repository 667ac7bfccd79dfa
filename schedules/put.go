package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/support/sealing"
	"github.com/slmq/go-slmq/internal/text/plancodec"
	"github.com/slmq/go-slmq/slmq"
)

const (
	// maxTask bounds a stored task with its tree, in bytes. Each tick writes it twice.
	maxTask = 64 << 10

	// putBatch is the most schedules that one transaction stores.
	putBatch = 250
)

// draft is a schedule that is checked, and ready to be stored.
type draft struct {
	plan
	definition definition
	onlyNew    bool // it must not replace a stored one
}

// Put stores schedules, each in its queue's store, where every worker of that queue ticks it. A new
// schedule starts from now. One whose name is stored already replaces that: a tick that is due
// is still pushed, once, and a paused schedule stays paused.
//
// If one of them is [ErrInvalid] in itself, none is stored. After any other error some may be, and
// the call can be repeated.
func (s *Scheduler) Put(ctx context.Context, schedules ...Schedule) error {
	drafts := make([]draft, len(schedules))
	for i, schedule := range schedules {
		var err error
		drafts[i], err = s.draft(ctx, schedule)
		if err != nil {
			return err
		}
	}
	slices.SortFunc(drafts, func(a, b draft) int { return strings.Compare(a.Name, b.Name) })
	byStore := map[adapters.Store][]draft{}
	for i, d := range drafts {
		if i > 0 && drafts[i-1].Name == d.Name {
			return invalid("two schedules have the name %q", d.Name)
		}
		byStore[d.store] = append(byStore[d.store], d)
	}

	for _, drafts := range byStore {
		for len(drafts) > 0 {
			stored, most := 0, 2*putBatch
			err := s.withDirectory(ctx, func(ctx context.Context) (err error) {
				most = max(most/2, 1) // fewer are less likely to meet a tick
				stored, err = s.putSome(ctx, drafts[:min(len(drafts), most)])
				return err
			})
			if err != nil {
				return err
			}
			drafts = drafts[stored:]
		}
	}
	return nil
}

// Add is [Scheduler.Put] for one schedule whose name must be new. If it is not, the error is [slmq.ErrDuplicate].
func (s *Scheduler) Add(ctx context.Context, schedule Schedule) error {
	d, err := s.draft(ctx, schedule)
	if err != nil {
		return err
	}
	d.onlyNew = true
	return s.withDirectory(ctx, func(ctx context.Context) error {
		// Workers that have a schedule of this name in their configuration would not tick the new one.
		e, clock, err := s.Only(Scope{Queue: d.Queue}).findPublished(ctx, d.Name)
		if err == nil && !e.isAbandoned(clock.now()) {
			return nameTaken(d.Name, "the configuration of a worker has a schedule of that name")
		} else if err != nil && !errors.Is(err, slmq.ErrNotFound) {
			return named(d.Name, err)
		}
		_, err = s.putSome(ctx, []draft{d})
		return err
	})
}

type duplicateError struct{ error }

func (duplicateError) Unwrap() error { return slmq.ErrDuplicate }

func nameTaken(name, why string) error {
	return named(name, &FieldError{"Name", duplicateError{errors.New(why)}})
}

func (s *Scheduler) draft(ctx context.Context, schedule Schedule) (d draft, err error) {
	if s.configured[schedule.Name] != nil {
		err := nameTaken(schedule.Name, "the configuration has a schedule of that name; change it there, or choose another name")
		return d, invalidError{err}
	}
	d.plan, err = s.check(schedule)
	if err != nil {
		return d, named(schedule.Name, invalidError{err})
	}
	d.definition, err = s.define(ctx, schedule)
	if err != nil && !errors.Is(err, encryption.ErrNoKey) {
		err = invalidError{&FieldError{"Task", err}}
	}
	return d, named(schedule.Name, err)
}

// define returns a schedule as it is stored, with its payloads encrypted if their queues are.
func (s *Scheduler) define(ctx context.Context, schedule Schedule) (definition, error) {
	d := schedule.definitionWithoutTask()
	task, err := s.prepare(schedule)
	if err != nil {
		return d, err
	}
	if hasFixedTime(&task) {
		return d, adapters.Unsupported("a stored task cannot use At, since that time comes only once; use Delay")
	}
	if err := s.seal(ctx, &task); err != nil {
		return d, err
	}
	d.Envelope, d.Plan = plancodec.Encode(&task.Message)
	if size := len(d.Envelope) + len(d.Plan); size > maxTask {
		return d, fmt.Errorf("its task has %d bytes, and the limit is %d; have the job load its data and add its children",
			size, maxTask)
	}
	return d, nil
}

// seal encrypts the payloads of a task with the keys that their queues have now. A task
// that comes from a stored schedule is sealed already, perhaps with older ones.
func (s *Scheduler) seal(ctx context.Context, task *adapters.Node) error {
	keyrings := sealing.Keyrings(slmq.Keyrings(s.config.Queues))
	if err := keyrings.OpenTree(ctx, task); err != nil {
		return err
	}
	return keyrings.SealTree(ctx, task)
}

func hasFixedTime(task *adapters.Node) bool {
	switch {
	case task == nil:
		return false
	case !task.NotBefore.IsZero():
		return true
	case task.Plan == nil:
		return false
	}
	followUps := task.Plan.FollowUps()
	return slices.ContainsFunc(followUps[:], hasFixedTime) ||
		slices.ContainsFunc(task.Plan.Children, func(child adapters.Node) bool { return hasFixedTime(&child) })
}

// putSome stores those of some sorted drafts that share the first one's leaf, and returns how many they are.
func (s *Scheduler) putSome(ctx context.Context, drafts []draft) (int, error) {
	store := drafts[0].store
	leaf, err := findLeaf(ctx, store, drafts[0].Name)
	if err != nil {
		return 0, named(drafts[0].Name, err)
	}
	var names []string
	for _, d := range drafts {
		if !leaf.endsBefore(d.Name) {
			names = append(names, d.Name)
		}
	}
	entries, clock, err := readStored(ctx, store, names...)
	if err != nil {
		return 0, named(names[0], err)
	}

	txn := adapters.Txn{Part: storedPart}
	var added []string
	marked := map[string]bool{}
	for i, e := range entries {
		if errors.Is(e.unreadable, errNewer) {
			return 0, named(e.Name, e.unreadable)
		}
		if e.version == 0 {
			added = append(added, e.Name)
		} else if drafts[i].onlyNew {
			return 0, nameTaken(e.Name, "a stored schedule has that name already")
		}
		e.replace(drafts[i], clock.now())
		txn.Writes = append(txn.Writes, e.txn(clock.now()).Writes...)
		if !marked[e.Queue] {
			marked[e.Queue], txn.Writes = true, append(txn.Writes, markChanged(e.Queue))
		}
	}
	if len(added) > 0 {
		if err := s.checkOtherStores(ctx, store, added); err != nil {
			return 0, err
		}
		txn.Writes = append(txn.Writes, leaf.add(added)...)
	}
	return len(entries), named(names[0], commit(ctx, store, txn))
}

// replace gives an entry a new definition.
func (e *entry) replace(d draft, now time.Time) {
	if e.Spec != d.String() {
		if e.next != nil && !e.Paused && !e.Claim.isLeased(now) {
			e.catchUp(now) // what the old times have made due
		}
		e.startFrom(now)
	}
	e.plan, e.Definition, e.Spec, e.Error = d.plan, &d.definition, d.String(), ""
	e.reschedule()
}

// checkOtherStores keeps a name from standing for two stored schedules.
func (s *Scheduler) checkOtherStores(ctx context.Context, own adapters.Store, names []string) error {
	for _, store := range s.config.Stores() {
		if store == own {
			continue
		}
		entries, _, err := readStored(ctx, store, names...)
		if err != nil && !errors.Is(err, adapters.ErrNotFound) {
			return named(names[0], fmt.Errorf("looking for the name in another store: %w", err))
		}
		for _, e := range entries {
			if e.version != 0 {
				return nameTaken(e.Name, fmt.Sprintf("it is on queue %q, which has another store; delete it first", e.Queue))
			}
		}
	}
	return nil
}
