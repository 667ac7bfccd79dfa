package inspect_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// TestOperator has what a person does in an incident, on each kind of queue that has a store.
func TestOperator(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*trees){
		"AGroupsFilterSelectsOnlyIt":           aGroupsFilterSelectsOnlyIt,
		"RetryOfRootsTakesOnlyTheirError":      retryOfRootsTakesOnlyTheirError,
		"ARootNamesAFailureThatIsStillThere":   aRootNamesAFailureThatIsStillThere,
		"DeletionOfATreeIsCountedBeforehand":   deletionOfATreeIsCountedBeforehand,
		"DeletionOfALeafTellsOfItsRoot":        deletionOfALeafTellsOfItsRoot,
		"ActionsAreThoseThatWork":              actionsAreThoseThatWork,
		"ATakenKeyRulesOutARetry":              aTakenKeyRulesOutARetry,
		"ALaterPushRulesOutARetry":             aLaterPushRulesOutARetry,
		"APurgeSparesWhatFellDueSince":         aPurgeSparesWhatFellDueSince,
		"ADrainedPausedQueueIsListed":          aDrainedPausedQueueIsListed,
		"AChangeSparesWhatCameAfterItsPreview": aChangeSparesWhatCameAfterItsPreview,
	}
	for name, start := range map[string]func(*testing.T) func(*testing.T) queuemanager.Config{
		"SQLite": func(*testing.T) func(*testing.T) queuemanager.Config {
			return func(t *testing.T) queuemanager.Config { return queuemanager.Config{URL: rig.SQLite(t)} }
		},
		"Redis": func(t *testing.T) func(*testing.T) queuemanager.Config {
			return sharing("redis://" + testserver.Redis(t).Addr + "?prefix=")
		},
		"Postgres":   func(t *testing.T) func(*testing.T) queuemanager.Config { return sharing(postgresURL(t) + "&schema=s") },
		"beanstalkd": func(*testing.T) func(*testing.T) queuemanager.Config { return beanstalkdWithStore },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := start(t)
			for name, test := range tests {
				t.Run(name, func(t *testing.T) { test(treesOf(t, config(t))) })
			}
		})
	}
}

// sharing gives each test its own part of a server, whose name ends the URL.
func sharing(url string) func(*testing.T) queuemanager.Config {
	return func(*testing.T) queuemanager.Config { return queuemanager.Config{URL: url + rand.Text()} }
}

func beanstalkdWithStore(t *testing.T) queuemanager.Config {
	return queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: rig.SQLite(t)}
}

func everyAdapter() queuemanager.Options {
	return queuemanager.Options{Adapters: []adapters.Adapter{redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}}}
}

func queueOf(t *testing.T, r *rig.Rig, name string) *inspect.Queue {
	q, err := inspect.New(r.Manager).Queue(name)
	expect.NoError(t, err)
	return q
}

// failAsNamed buries a task whose name starts with "!", with the rest as its error. One named "hang" runs until it is stopped.
func failAsNamed(ctx context.Context, name string) error {
	if message, fails := strings.CutPrefix(name, "!"); fails {
		return slmq.Bury(errors.New(message))
	}
	if name == "hang" {
		<-ctx.Done()
	}
	return nil
}

var retry, deletion = adapters.Change{Action: adapters.Retry}, adapters.Change{Action: adapters.Delete}

func (s *trees) groups() map[string]inspect.FailureGroup {
	s.Helper()
	failures, err := s.q.Failures(s.Context(), 0)
	expect.NoError(s.T, err)
	groups := map[string]inspect.FailureGroup{}
	for _, group := range failures.Groups {
		groups[group.Cause] = group
	}
	return groups
}

// changeAsPreviewed makes a change, and checks that it does what its preview has said.
func (s *trees) changeAsPreviewed(change adapters.Change, filter inspect.Filter) inspect.Preview {
	s.Helper()
	preview, err := s.q.PreviewAll(s.Context(), change, filter, nil)
	expect.NoError(s.T, err)
	filter.Until = preview.Until
	outcome, err := s.q.ChangeAll(s.Context(), change, filter, nil)
	expect.NoError(s.T, err)
	expect.Equal(s.T, "outcome", outcome, inspect.Outcome{Changed: preview.Tasks, Descendants: preview.Descendants, Skipped: preview.Skipped})
	return preview
}

func aGroupsFilterSelectsOnlyIt(s *trees) {
	body := "HTTP 422 Unprocessable Entity: {\n  \"id\": %d,\n  \"error\": %q\n}"
	for i := range 3 {
		s.push(named("!"+traceback(fmt.Sprintf("KeyError: 'user_%d'", i))), named("!"+traceback("TypeError: no text")),
			named("!"+fmt.Sprintf(body, i, "bad address")), named("!"+fmt.Sprintf(body, i, "no credit")),
			named(fmt.Sprint("!smtp error 550 for order ", i)), named(fmt.Sprint("!smtp error 421 for order ", i)))
	}
	stop := s.work(failAsNamed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 18})
	stop()

	groups := s.groups()
	for _, cause := range []string{
		"exit status 1: KeyError: 'user_#'", "exit status 1: TypeError: no text", "smtp error 550 for order #", "smtp error 421 for order #",
		"HTTP 422 Unprocessable Entity: error: bad address", "HTTP 422 Unprocessable Entity: error: no credit",
	} {
		expect.Equal(s.T, cause, groups[cause].Count, 3)
	}
	expect.Equal(s.T, "retried", s.changeAsPreviewed(retry, groups["smtp error 421 for order #"].Filter()).Tasks, 3)
	byID := inspect.Filter{Status: adapters.Failed, Cause: groups["exit status 1: TypeError: no text"].ID}
	expect.Equal(s.T, "deleted", s.changeAsPreviewed(deletion, byID).Tasks, 3)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 12, adapters.Waiting: 3})
	expect.Equal(s.T, "the groups that are left", len(s.groups()), 4)
}

func retryOfRootsTakesOnlyTheirError(s *trees) {
	// The first child fails before the leaf, which is thus the one that the root names.
	leaf := named("!"+traceback("KeyError: 'email'"), elsewhere)
	root := s.push(named("root", slmq.Children(named("!"+traceback("TypeError: no text")), named("inner", slmq.Children(leaf)))))[0]
	failAll := func() {
		defer s.work(func(ctx context.Context, name string) error {
			for name == "inner" && count(s.T, s.q, adapters.Failed) < 2 && backoff.Sleep(ctx, time.Millisecond) {
			}
			return failAsNamed(ctx, name)
		})()
		s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 3})
		s.awaitCounts(s.other, adapters.Counts{adapters.Failed: 1})
	}
	failAll()
	group := s.groups()["descendant # failed: exit status 1: KeyError: 'email'"]
	expect.Equal(s.T, "the root and the inner task", group.Count, 2)

	for _, filter := range []inspect.Filter{group.Filter(), {Cause: group.ID}, {Search: "keyerror"}} {
		preview := s.changeAsPreviewed(retry, filter)
		expect.Equal(s.T, "preview", fmt.Sprint(preview.Tasks, preview.Descendants, preview.OtherQueues), "1 1 map[other:1]")
		s.awaitCounts(s.other, adapters.Counts{adapters.Waiting: 1})
		s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 2, adapters.Success: 1})
		failAll()
	}
	expect.Equal(s.T, "by its id, a root stands for all", s.changeAsPreviewed(retry, inspect.Filter{Search: root + " "}).Tasks, 2)
}

func aRootNamesAFailureThatIsStillThere(s *trees) {
	root := s.push(named("root", slmq.Children(named("inner", slmq.Children(named("!one"), named("!two"), named("!three"))))))[0]
	stop := s.work(failAsNamed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 5})
	stop()
	for _, change := range []adapters.Change{retry, deletion, retry} {
		leaf := s.task(s.task(root).FailedDescendant)
		expect.Equal(s.T, "the status of the leaf", leaf.Status, adapters.Failed)
		expect.Equal(s.T, "the root's error", s.task(root).Error, "descendant "+leaf.ID+" failed: "+leaf.Error)
		preview, err := s.q.PreviewAll(s.Context(), retry, s.groups()["descendant # failed: "+leaf.Error].Filter(), nil)
		expect.NoError(s.T, err)
		expect.Equal(s.T, "what a retry of its group takes", preview.Tasks, 1)
		expect.NoError(s.T, s.q.Change(s.Context(), change, leaf.ID)...)
	}
	expect.Equal(s.T, "the leaf that is named in the end", s.task(root).FailedDescendant, "")
}

func deletionOfATreeIsCountedBeforehand(s *trees) {
	root := s.push(named("root", slmq.Children(named("!boom"), named("hang"), named("fine", elsewhere, slmq.Children(named("leaf"))))))[0]
	s.work(failAsNamed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 2, adapters.Running: 1})
	s.awaitCounts(s.other, adapters.Counts{adapters.Finished: 2})

	byFilter, err := s.q.PreviewAll(s.Context(), deletion, inspect.Filter{Status: adapters.Failed}, nil)
	expect.NoError(s.T, err)
	byID, err := s.q.PreviewTasks(s.Context(), deletion, root+".1", root, root)
	expect.NoError(s.T, err)
	for _, preview := range []inspect.Preview{byFilter, byID} {
		expect.Equal(s.T, "preview", fmt.Sprint(preview.Count(), preview.Notes()),
			`5 tasks[3 are descendants of the selected tasks. 2 are in queue "other". 1 is running, and will be stopped.]`)
	}
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 2, adapters.Running: 1})

	outcome, err := s.q.ChangeTasks(s.Context(), deletion, root)
	expect.NoError(s.T, err)
	expect.Equal(s.T, "outcome", outcome, inspect.Outcome{Changed: 5, Descendants: 4})
	outcome, err = s.q.ChangeTasks(s.Context(), deletion, root)
	expect.Equal(s.T, "a second time", outcome == inspect.Outcome{Skipped: 1} && errors.Is(err, adapters.ErrNotFound), true)
}

func (s *trees) actions(id string) inspect.Actions {
	s.Helper()
	actions, err := s.q.ActionsFor(s.Context(), s.task(id))
	expect.NoError(s.T, err)
	return actions
}

func deletionOfALeafTellsOfItsRoot(s *trees) {
	root := s.push(named("root", slmq.Children(named("!boom"), named("fine"))))[0]
	stop := s.work(failAsNamed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 2, adapters.Finished: 1})
	stop()
	expect.Equal(s.T, "the descendant that the root names", s.task(root).FailedDescendant, root+".1")
	expect.Equal(s.T, "before", s.actions(root), inspect.Actions{Retry: true, Skip: true, Delete: true})

	finished, err := s.q.PreviewTasks(s.Context(), deletion, root+".2")
	expect.NoError(s.T, err)
	expect.Equal(s.T, "the roots that a finished leaf fails", finished.Roots, 0)
	preview := s.changeAsPreviewed(deletion, s.groups()["boom"].Filter())
	expect.Equal(s.T, "preview", fmt.Sprint(preview.Tasks, preview.Roots, " ", preview.Root), "1 1 "+root)
	expect.Equal(s.T, "the note", strings.Contains(preview.Notes()[0], root+", counts as failed and can never finish"), true)

	expect.Equal(s.T, "after", s.actions(root), inspect.Actions{Delete: true})
	expect.Equal(s.T, "a retry skips the root", s.changeAsPreviewed(retry, inspect.Filter{}).Skipped, 1)
}

// Every change is tried on every kind of task. It must work if it is offered, and only then.
func actionsAreThoseThatWork(s *trees) {
	later := slmq.Delay(time.Hour)
	changes := map[string]adapters.Change{
		"retry": retry, "delete": deletion, "skip": {Action: adapters.Skip}, "cancel": {Action: adapters.Cancel},
		"priority": {Action: adapters.Edit, Priority: new(int32(3))}, "delay": {Action: adapters.Edit, Delay: new(time.Hour)},
	}
	kinds := []struct {
		name   string
		task   slmq.Task
		suffix string // of the id that is acted on
	}{
		{"failed", named("!boom"), ""},
		{"finished", named("fine"), ""},
		{"delayed", named("fine", later), ""},
		{"delayed root", named("fine", later, slmq.Children(named("fine"))), ""},
		{"child that waits", named("fine", later, slmq.Children(named("fine"))), ".1"},
		{"root of a failed child", named("fine", slmq.Children(named("!boom"))), ""},
		{"failed child", named("fine", slmq.Children(named("!boom"))), ".1"},
		{"graph", slmq.Graph(named("fine", later)), ""},
		{"dependent", slmq.Graph(named("fine", later, slmq.Name("a")), named("fine", slmq.After("a"))), ".2"},
	}
	ids := map[[2]string]string{}
	for _, kind := range kinds {
		for name := range changes {
			ids[[2]string{kind.name, name}] = s.push(kind.task)[0] + kind.suffix
		}
	}
	stop, n := s.work(failAsNamed), int64(len(changes))
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 5 * n, adapters.Finished: n, adapters.Success: 2 * n, adapters.Pending: 8 * n})
	stop()

	for key, id := range ids {
		a := s.actions(id)
		offered := map[string]bool{
			"retry": a.Retry || a.RunNow, "delete": a.Delete, "skip": a.Skip, "cancel": a.Cancel, "priority": a.Priority, "delay": a.Delay,
		}[key[1]]
		if _, err := s.q.ChangeTasks(s.Context(), changes[key[1]], id); offered != (err == nil) {
			s.Errorf("%q: offered is %v, and the error is %v", key, offered, err)
		}
	}
	expect.Equal(s.T, `"run in" for a list of failed tasks`, s.q.Offers().ActionsFor(adapters.Failed).Delay, false)
	_, err := s.q.ChangeAll(s.Context(), changes["delay"], inspect.Filter{Status: adapters.Failed}, nil)
	expect.Equal(s.T, "a delay for all failed tasks is refused", errors.Is(err, inspect.ErrInvalid), true)
}

func aLaterPushRulesOutARetry(s *trees) {
	stop := s.work(failAsNamed)
	var ids []string
	for failed := range int64(2) {
		ids = append(ids, s.push(named("!boom", slmq.Debounce("key", 0)))...)
		s.awaitCounts(s.q, adapters.Counts{adapters.Failed: failed + 1})
	}
	stop()
	expect.Equal(s.T, "the retries offered", []bool{s.actions(ids[0]).Retry, s.actions(ids[1]).Retry}, []bool{false, true})

	retry := adapters.Change{Action: adapters.Retry}
	_, err := s.q.ChangeTasks(s.Context(), retry, ids[0])
	expect.ErrorContains(s.T, err, "superseded")
	preview, err := s.q.PreviewAll(s.Context(), retry, inspect.Filter{}, nil)
	expect.NoError(s.T, err)
	expect.Equal(s.T, "the tasks of a preview, and the skipped", [2]int{preview.Tasks, preview.Skipped}, [2]int{1, 1})
	outcome, err := s.q.ChangeAll(s.Context(), retry, inspect.Filter{}, nil)
	expect.NoError(s.T, err)
	expect.Equal(s.T, "the outcome", outcome, inspect.Outcome{Changed: 1, Skipped: 1})
}

func aTakenKeyRulesOutARetry(s *trees) {
	ids := s.push(named("!boom", slmq.Unique("plain")), named("root", slmq.Unique("tree"), slmq.Children(named("!boom", elsewhere))))
	stop := s.work(failAsNamed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 2})
	stop()
	for id, key := range map[string]string{ids[0]: "plain", ids[1]: "tree", ids[1] + ".1": "tree"} {
		free := s.actions(id)
		expect.Equal(s.T, "while the key is free", free.Retry && free.Skip && free.KeyHolder == "", true)

		holder := s.push(named("fine", slmq.Unique(key), slmq.Delay(time.Hour)))[0]
		want := free
		want.Retry, want.Skip, want.KeyHolder = false, false, holder
		expect.Equal(s.T, "while it is taken", s.actions(id), want)
		failed, err := s.q.List(s.Context(), inspect.Query{Filter: inspect.Filter{Status: adapters.Failed}})
		expect.NoError(s.T, err)
		listed, err := s.q.ActionsForListed(s.Context(), failed.Tasks...)
		expect.NoError(s.T, err)
		for i, task := range failed.Tasks {
			expect.Equal(s.T, "a retry in the list", listed[i].Retry, task.ID != s.task(id).RootID())
		}
		for _, action := range []adapters.Action{adapters.Retry, adapters.Skip} {
			preview, err := s.q.PreviewTasks(s.Context(), adapters.Change{Action: action}, id)
			expect.NoError(s.T, err)
			expect.Equal(s.T, "the tasks of a preview, and the skipped", [2]int{preview.Tasks, preview.Skipped}, [2]int{0, 1})
			_, err = s.q.ChangeTasks(s.Context(), adapters.Change{Action: action}, id)
			expect.Equal(s.T, string(action)+" is refused", errors.Is(err, adapters.ErrDuplicate), true)
		}
		expect.Equal(s.T, "the holder can run now", s.actions(holder).RunNow, true)

		expect.NoError(s.T, s.q.Change(s.Context(), deletion, holder)...)
		expect.Equal(s.T, "once it is free again", s.actions(id), free)
	}
}

func aDrainedPausedQueueIsListed(s *trees) {
	s.push(named("fine"), named("fine"))
	stop := s.work(succeed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Finished: 2})
	stop()
	expect.NoError(s.T, s.q.Pause(s.Context()))
	expect.NoError(s.T, s.rig.Close()) // beanstalkd forgets a tube that nobody uses

	options := everyAdapter()
	options.Inspecting = true
	r := rig.New(s.T, s.rig.Config(), options)
	names, err := inspect.New(r.Manager).Queues(s.Context())
	expect.NoError(s.T, err)
	expect.Equal(s.T, "it is listed", slices.Contains(names, "q"), true)
	stats, err := queueOf(s.T, r, "q").Stats(s.Context())
	expect.NoError(s.T, err)
	expect.Equal(s.T, "paused and finished", fmt.Sprint(stats.Paused, stats.Counts[adapters.Finished]), "true 2")
}

func aChangeSparesWhatCameAfterItsPreview(s *trees) {
	if !s.q.Offers().Lists("") {
		s.Skip("the broker has no exact times")
	}
	late := s.push(named("!late", slmq.Delay(time.Hour)), named("root", slmq.Children(named("!late", slmq.Delay(time.Hour)))), named("!early"))
	defer s.work(failAsNamed)()
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 1, adapters.Pending: 2, adapters.Success: 1})
	filter := inspect.Filter{Status: adapters.Failed}
	preview, err := s.q.PreviewAll(s.Context(), deletion, filter, nil)
	expect.NoError(s.T, err)

	expect.Eventually(s.T, "the clock has moved on", func() bool { return time.Since(preview.Until) > 2*time.Millisecond })
	expect.NoError(s.T, errors.Join(s.q.Change(s.Context(), retry, late[0], late[1]+".1")...))
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 4})
	filter.Until = preview.Until
	outcome, err := s.q.ChangeAll(s.Context(), deletion, filter, nil)
	expect.NoError(s.T, err)
	expect.Equal(s.T, "the counts before and after", fmt.Sprint(preview.Tasks, outcome.Changed), "1 1")
}

func aPurgeSparesWhatFellDueSince(s *trees) {
	if !s.q.Offers().Lists("") {
		s.Skip("the broker cannot list waiting tasks")
	}
	ids := s.push(named("delayed", slmq.Delay(time.Hour)), named("cancelled"), named("waiting"))
	expect.NoError(s.T, s.q.Change(s.Context(), adapters.Change{Action: adapters.Cancel}, ids[1])...)
	filter := inspect.Filter{Status: adapters.Waiting}
	preview, err := s.q.PreviewAll(s.Context(), deletion, filter, nil)
	expect.NoError(s.T, err)

	expect.Eventually(s.T, "the clock has moved on", func() bool { return time.Since(preview.Until) > 2*time.Millisecond })
	expect.NoError(s.T, s.q.Change(s.Context(), retry, ids[:2]...)...)
	s.awaitCounts(s.q, adapters.Counts{adapters.Waiting: 3})
	filter.Until = preview.Until
	outcome, err := s.q.ChangeAll(s.Context(), deletion, filter, nil)
	expect.NoError(s.T, err)
	expect.Equal(s.T, "the counts before and after", fmt.Sprint(preview.Tasks, outcome.Changed), "1 1")
	expect.Equal(s.T, "the tasks that are left", slices.Equal(all(s.T, s.q, inspect.Filter{}, inspect.Oldest), ids[:2]), true)
}
