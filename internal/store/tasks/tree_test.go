package tasks_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/attempt"
)

// The tests of this file are of what the driver decides by itself, so one store serves.
// What tables do with trees is in package adaptertest.

func onSQLite(t *testing.T) *process {
	t.Parallel()
	return newWorld(t, servers{}).observer
}

func chain(length int) adapters.Node {
	n := task("a", "link")
	for range length - 1 {
		n = task("a", "link", n)
	}
	return n
}

func (p *process) expectBuried(id, reason string) {
	p.Helper()
	found := p.find(id)
	if found.Status != adapters.Failed || !strings.Contains(found.Error, reason) || found.Children > 0 {
		p.Fatalf("the task is %s, with %d children and the error %q", found.Status, found.Children, found.Error)
	}
}

func TestGrowthPastTheLimitsBuriesTheTask(t *testing.T) {
	p := onSQLite(t)
	for limit, children := range map[string][]adapters.Node{
		"100000 tasks": slices.Repeat([]adapters.Node{task("b", "added")}, adapters.MaxTreeSize-1),
		"1000 levels":  {chain(adapters.MaxTreeDepth - 1)},
	} {
		root := p.push(task("a", "root", task("a", "child")))
		p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0])))
		p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0], children...)))
		p.expectBuried(root+".1", limit)
		p.equal("the root's status", p.find(root).Status, adapters.Failed)
		p.equal("what ran", p.drain(), map[string]int{})
	}
}

func TestTreeCannotReachIntoAnotherStore(t *testing.T) {
	p := onSQLite(t)
	driver := tasks.New(tasks.Config{Store: p.store, Queue: "a", Table: "a", Sibling: func(queue string) (tasks.Sibling, error) {
		if queue != "a" {
			return tasks.Sibling{}, adapters.Unsupported("it has another store")
		}
		return tasks.Sibling{Table: queue}, nil
	}})
	far, plain := task("a", "root", task("a", "child", task("other", "leaf"))), task("a", "plain")
	far.ID, plain.ID = "far", "plain"
	errs := driver.Send(p.Context(), []adapters.Message{far.Message, plain.Message})
	p.equal("the refusals", []bool{errors.Is(errs[0], errors.ErrUnsupported), errs[1] != nil}, []bool{true, false})

	reply, err := driver.Exchange(p.Context(), []adapters.Settle{attempt.Done(p.claim("a", 10)[0], task("other", "added"))}, adapters.Claim{})
	p.must(errors.Join(err, batch.First(reply.Errors)))
	p.expectBuried("plain", "another store")
	p.must(p.change("a", adapters.Delete, "plain"))
	p.expectNothingLeft()
}

func TestPayloadThatNoStoreTakesIsRefusedWithoutAdvisingOffload(t *testing.T) {
	p, large := onSQLite(t), task("a", "large")
	large.Payload = make([]byte, adapters.MaxPayload+1)
	root := task("a", "root", large)
	root.ID = p.newID()
	err := p.send(root)
	if _, typed := errors.AsType[*adapters.TooLargeError](err); !typed || strings.Contains(err.Error(), `set "offload"`) {
		t.Fatalf("got the error %v", err)
	}
	p.expectNothingLeft()
}

func TestChildrenThatKeepChangingQueuesAllRun(t *testing.T) {
	p := onSQLite(t)
	var children []adapters.Node
	want := map[string]int{"root": 1}
	for i := range 200 {
		children = append(children, task(queues[i%2], fmt.Sprint("child", i)))
		want[children[i].Job] = 1
	}
	root := p.push(task("a", "root", children...))
	p.equal("what ran", p.drain(), want)
	p.equal("the root's status", p.find(root).Status, adapters.Finished)
	p.equal("the children", len(p.list("b", adapters.Query{Parent: root, Limit: 7})), len(children))
}

func TestTreeListingRefusesABadCursor(t *testing.T) {
	p := onSQLite(t)
	root := p.push(task("a", "root", task("a", "child")))
	for _, cursor := range []string{"x", "[]", "[{}]", `[{"table":"a","first":-1,"last":3}]`, `[{"table":"a","first":3,"last":1}]`} {
		if _, err := p.queue("a").List(p.Context(), adapters.Query{Tree: root, Limit: 10, Cursor: cursor}); err == nil {
			t.Errorf("the cursor %s was accepted", cursor)
		}
	}
}

func TestPlainTaskIsFoundOnlyInItsOwnQueue(t *testing.T) {
	p := onSQLite(t)
	id := p.push(task("a", "plain"))
	p.equal("a deletion through another queue", errors.Is(p.change("b", adapters.Delete, id), adapters.ErrNotFound), true)
	p.equal("a tree of one", len(p.list("a", adapters.Query{Tree: id, Limit: 10})), 1)
}
