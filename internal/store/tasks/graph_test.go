package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// step returns a child that is named after its job.
func step(queue, job string, after ...string) adapters.Node {
	n := task(queue, job)
	n.Name, n.After = job, after
	return n
}

func graph(children ...adapters.Node) adapters.Node {
	n := task("a", adapters.GraphJob)
	n.Plan = &adapters.Plan{Children: children}
	return n
}

func withOnEnded(n adapters.Node, followUp adapters.Node) adapters.Node {
	if n.Plan == nil {
		n.Plan = &adapters.Plan{}
	}
	n.Plan.OnEnded = &followUp
	return n
}

// fans returns about n tasks: a first, pairs that follow it, and a last that waits for the second of each pair.
func fans(n int) adapters.Node {
	children, last := []adapters.Node{step("a", "first")}, step("a", "last")
	for i := range n / 2 {
		one, two := fmt.Sprint("one", i), fmt.Sprint("two", i)
		children, last.After = append(children, step("a", one, "first"), step("a", two, one)), append(last.After, two)
	}
	return withOnEnded(graph(append(children, last)...), task("a", "report"))
}

// chains returns n tasks, in so many chains side by side.
func chains(n, count int) adapters.Node {
	children := make([]adapters.Node, n)
	for i := range children {
		children[i] = step("a", strconv.Itoa(i))
		if i >= count {
			children[i].After = []string{strconv.Itoa(i - count)}
		}
	}
	return graph(children...)
}

func TestLargestGraphsHaveFewLinksOnEachRow(t *testing.T) {
	driver := onSQLite(t).queue("a")
	for name, root := range map[string]adapters.Node{"fans": fans(adapters.MaxTreeSize - 4), "a chain": chains(adapters.MaxTreeSize-1, 1)} {
		root.ID = "root"
		rows, err := driver.Rows(&root.Message)
		expect.NoError(t, err)
		ready := 0
		for i := range rows {
			if len(rows[i].Links) > 3 {
				t.Fatalf("in %s, %s has %d links", name, rows[i].Job, len(rows[i].Links))
			}
			if rows[i].State == adapters.StateReady {
				ready++
			}
		}
		expect.Equal(t, "the rows of "+name, []int{len(rows), ready}, []int{adapters.MaxTreeSize, 1})
	}
}

func TestParentOfManyPairsHasTwoLinks(t *testing.T) {
	root := graph(fans(1000).Plan.Children[1:1001]...)
	for i := 0; i < 1000; i += 2 {
		root.Plan.Children[i].After = nil
	}
	root.ID = "root"
	rows, err := onSQLite(t).queue("a").Rows(&root.Message)
	expect.NoError(t, err)
	expect.Equal(t, "its links", len(rows[0].Links), 2)
}

func TestChildrenKeepTheirOrderUnlessThatTakesManyLinks(t *testing.T) {
	p := onSQLite(t)
	root := fans(2 * tasks.MaxSpans)
	var want, got []string
	for _, child := range root.Plan.Children {
		want = append(want, child.Name)
	}
	for _, child := range p.list("a", adapters.Query{Parent: p.push(root), Limit: adapters.MaxPage}) {
		got = append(got, child.Name)
	}
	p.equal("the children", got, want)
}

func TestAddedChildrenThatCannotRunBuryTheTask(t *testing.T) {
	p := onSQLite(t)
	for reason, children := range map[string][]adapters.Node{
		`child "x" waits for "static", and no sibling has that name`: {step("a", "x", "static")},
		`cycle: "x" after "y" after "x"`:                             {step("a", "x", "y"), step("a", "y", "x")},
		`two children have the name "x"`:                             {step("a", "x"), step("b", "x")},
		"in one chain":                                               chains(adapters.MaxChain+1, 1).Plan.Children,
		"more than 1000000 names":                                    {step("a", "x"), step("a", "y", slices.Repeat([]string{"x"}, adapters.MaxDependencies+1)...)},
	} {
		id := p.push(withOnEnded(task("a", "root"), task("b", "report")))
		p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0], children...)))
		p.expectBuried(id, reason)
	}
}

func TestEmptyGraphFinishesAsItIsPushed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		p := newWorld(t, s).observer
		root := withOnEnded(graph(graph(graph())), graph())
		root.Plan.OnFinished, root.Plan.OnFailed = new(task("b", "thanks")), new(task("b", "alert", task("a", "page")))
		root.Plan.Unique = "key"
		for _, n := range []adapters.Node{graph(), root, root} {
			found := p.find(p.push(n))
			p.equal("its status and progress", []any{found.Status, found.Progress}, []any{adapters.Finished, 1.0})
		}
		p.equal("what runs", p.drain(), map[string]int{"thanks": 2})
		p.expectNothingLeft()
	})
}

func TestSkipLetsWhatWaitsGoOnInTurn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		p := newWorld(t, s).observer
		root := p.push(withOnEnded(graph(step("a", "bad"), step("b", "unwanted", "bad"), step("a", "last", "unwanted")), task("b", "report")))
		bad, unwanted := root+".1", root+".2"
		expect.ErrorIs(t, p.change("a", adapters.Skip, bad), adapters.ErrWrongStatus)
		p.must(p.change("b", adapters.Cancel, unwanted))
		expect.ErrorContains(t, p.change("b", adapters.Skip, unwanted), "still waits for other tasks")
		expect.ErrorContains(t, p.change("a", adapters.Retry, root+".3"), "waiting for others")

		p.must(p.settle("a", attempt.Bury(p.claim("a", 1)[0])))
		p.equal("what runs after the failure", p.drain(), map[string]int{"report": 1})
		p.must(p.change("a", adapters.Skip, root))
		p.equal("what runs after one skip", p.drain(), map[string]int{})
		p.must(p.change("a", adapters.Skip, root))
		p.equal("what runs after another", p.drain(), map[string]int{"last": 1})

		found := p.find(bad)
		p.equal("the skipped task", []any{found.Status, found.Skipped, found.Error, len(found.Failures)}, []any{adapters.Finished, true, "skipped: boom", 1})
		p.equal("the root's status", p.find(root).Status, adapters.Finished)
		p.expectNothingLeft()
	})
}

func TestJobsOwnErrorDoesNotPassForASkip(t *testing.T) {
	p := onSQLite(t)
	id := p.push(task("a", "job"))
	retry := attempt.End(p.claim("a", 1)[0], adapters.Release)
	retry.Error = "skipped: nothing to do"
	p.must(p.settle("a", retry))
	p.drain()
	p.equal("whether it was skipped", p.find(id).Skipped, false)
}

func TestSkipNeedsTheKeyOfItsTree(t *testing.T) {
	p := onSQLite(t)
	tree := graph(step("a", "bad"), step("a", "next", "bad"))
	tree.Plan.Unique = "key"
	first := p.push(tree)
	p.must(p.settle("a", attempt.Bury(p.claim("a", 1)[0])))
	p.push(tree)
	p.equal("whether the skip is refused", errors.Is(p.change("a", adapters.Skip, first), adapters.ErrDuplicate), true)
}

// In a Cluster the children go one by one. The process is slow to pass on the root's outbox, and another
// passes on that of the first child meanwhile.
func TestDeletingAGraphInStepsStartsNoFollowUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startCluster(t))
	root := w.observer.push(graph(step("b", "first"), withOnEnded(step("a", "second", "first"), task("a", "report"))))
	operator := w.start()
	operator.intercept(func(ctx context.Context, send func() error) error {
		err := send()
		w.observer.queue("b").Table().Update(ctx, []adapters.Update{{ID: "absent"}})
		return err
	})
	w.must(operator.change("a", adapters.Delete, root))
	w.equal("what runs", w.observer.drain(), map[string]int{})
	w.expectNothingLeft()
}

func TestReadingRelativesCostsNoMoreThanTheyAre(t *testing.T) {
	w := onSQLite(t).world
	const width = 1200
	inner := fans(2 * width)
	root := w.observer.push(graph(inner))
	children := w.observer.list("a", adapters.Query{Parent: root + ".1", Limit: adapters.MaxPage})
	last := children[slices.IndexFunc(children, func(child adapters.Task) bool { return child.Name == "last" })]
	for relation, want := range map[adapters.Relation]cost{
		adapters.ParentOf: {calls: 2, rowsRead: 2}, adapters.RootOf: {calls: 2, rowsRead: 2},
		adapters.DependenciesOf: {calls: 4, rowsRead: 2 + width},
	} {
		query := adapters.Query{Relation: relation, Of: last.ID, Limit: adapters.MaxPage}
		w.equal("the cost of the "+string(relation), w.measure(func(p *process) { p.list("a", query) }), want)
	}
}

// A store may move the tasks of several graphs in one step, and each must still signal along its own links.
func TestTasksOfSeveralGraphsThatEndTogetherReachTheirOwn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		p := newWorld(t, s).observer
		var roots []string
		for range 6 {
			roots = append(roots, p.push(graph(step("a", "first"), step("a", "next", "first"))))
		}
		var settles []adapters.Settle
		for i, d := range p.claim("a", 6) {
			if i < 3 {
				settles = append(settles, attempt.Bury(d))
			} else {
				settles = append(settles, attempt.Done(d))
			}
		}
		reply, err := p.queue("a").Exchange(p.Context(), settles, adapters.Claim{})
		expect.NoError(t, append(reply.Errors, err)...)

		p.equal("what runs", p.drain(), map[string]int{"next": 3})
		for _, root := range roots[:3] {
			if found := p.find(root); !strings.Contains(found.Error, root+".1") {
				t.Errorf("graph %s is %s, with the error %q", root, found.Status, found.Error)
			}
		}
		for _, root := range roots[3:] {
			p.equal("the status of a graph without a failure", p.find(root).Status, adapters.Finished)
		}
	})
}
