package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

func (c *showCommand) printWaits(task adapters.Task, waits inspect.Waits) error {
	if !jsonview.WaitsForAny(waits) {
		return nil
	}
	fmt.Fprintln(c.out, "\nWaits for:")
	table := c.out.table()
	for _, other := range waits.Tasks {
		name := label(other)
		if other.ID == task.Parent {
			name = "its parent, " + name
		}
		table.add("  "+name, other.ID, other.Queue, string(other.Status), remark(other))
	}
	err := table.flush()
	switch {
	case waits.More > 0:
		fmt.Fprintf(c.out, "  ... and %s more, which --json prints\n", humanize.Comma(int64(waits.More)))
	case waits.Deleted == 1:
		fmt.Fprintln(c.out, "  a task that was deleted, so it can never run")
	case waits.Deleted > 1:
		fmt.Fprintf(c.out, "  %s tasks that were deleted, so it can never run\n", humanize.Comma(int64(waits.Deleted)))
	case waits.InGroup && task.Group == "":
		fmt.Fprintln(c.out, "  an earlier task with its debounce key")
	case waits.InGroup:
		fmt.Fprintln(c.out, "  an earlier task of its group")
	}
	return err
}

// readTree returns what is shown of a task's tree, with the failures first. They may be anywhere in it,
// so all of a tree that has any is read.
func (c *showCommand) readTree(ctx context.Context, q *inspect.Queue, task adapters.Task) (inspect.Tree, error) {
	shown := shownDescendants
	if c.tree {
		shown = math.MaxInt
	}
	limit := shown
	if task.Status == adapters.Failed {
		limit = math.MaxInt
	}
	tree, err := jsonview.TreeOf(ctx, q, task, limit)
	tree.More = tree.More || max(len(tree.Descendants), len(tree.FollowUps)) > shown
	tree.Descendants = tree.FailuresFirst()[:min(len(tree.Descendants), shown)]
	tree.FollowUps = tree.FollowUps[:min(len(tree.FollowUps), shown)]
	return tree, err
}

func (c *showCommand) printTree(task adapters.Task, tree inspect.Tree) error {
	if !c.tree {
		if len(tree.Descendants) == 0 {
			return nil
		}
		fmt.Fprintln(c.out, "\nTree:")
	}
	table := c.out.table()
	for _, node := range slices.Concat([]inspect.Node{{Task: task}}, tree.Descendants) {
		table.add(strings.Repeat("  ", 1+min(node.Depth, shownDepth))+label(node.Task), node.ID, node.Queue,
			statusText(node.Status, node.Skipped), bar(node.Progress, 10), remark(node.Task))
	}
	err := table.flush()
	if tree.More {
		fmt.Fprintln(c.out, "  ... and more, which --tree prints")
	}
	return err
}

func (c *showCommand) printFollowUps(task adapters.Task, tree inspect.Tree) error {
	if len(tree.FollowUps) == 0 {
		return nil
	}
	fmt.Fprintln(c.out, "\nFollow-ups:")
	table, kinds := c.out.table(), jsonview.FollowUpKinds(task, tree)
	for _, followUp := range tree.FollowUps {
		kind, note := kinds[followUp.ID], remark(followUp)
		if followUp.Follows != task.ID {
			kind += " of " + followUp.Follows
		}
		if followUp.Dormant {
			note = "not queued yet"
		}
		table.add("  "+kind, followUp.Job, followUp.ID, followUp.Queue, statusText(followUp.Status, followUp.Skipped), note)
	}
	return table.flush()
}

// label returns a task's job, after its name if it has one.
func label(task adapters.Task) string {
	if task.Name == "" {
		return task.Job
	}
	return task.Name + ": " + task.Job
}

func statusText(status adapters.Status, skipped bool) string {
	if skipped {
		return string(status) + " (skipped)"
	}
	return string(status)
}

// remark returns the summary of the error of a task that has not finished.
func remark(task adapters.Task) string {
	if task.Status == adapters.Finished {
		return ""
	}
	return inspect.Summary(task.Error)
}
