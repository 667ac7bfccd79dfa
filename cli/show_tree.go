package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// nest returns the object of a task, with those of its descendants and follow-ups inside.
func nest(queue string, task adapters.Task, tree inspect.Tree) *taskObject {
	objects := map[string]*taskObject{}
	for _, node := range slices.Concat([]inspect.Node{{Task: task}}, tree.Descendants) {
		object := newTaskObject(queue, node.Task)
		object.Children, objects[node.ID] = []*taskObject{}, object
		if parent := objects[node.Parent]; parent != nil {
			parent.Children = append(parent.Children, object)
		}
	}
	kinds := followUpKinds(task, tree)
	for _, followUp := range tree.FollowUps {
		object := newTaskObject(queue, followUp)
		objects[followUp.ID] = object
		if followed := objects[followUp.Follows]; followed != nil {
			followed.FollowUps = append(followed.FollowUps, followUpObject{kinds[followUp.ID], !followUp.Dormant, object})
		}
	}
	return objects[task.ID]
}

// followUpKinds returns the kind of each follow-up of a tree, by its id.
func followUpKinds(root adapters.Task, tree inspect.Tree) map[string]string {
	kinds := map[string]string{}
	note := func(task adapters.Task) {
		for _, followUp := range task.FollowUps {
			kinds[followUp.ID] = followUp.Kind
		}
	}
	note(root)
	for _, node := range tree.Descendants {
		note(node.Task)
	}
	for _, task := range tree.FollowUps {
		note(task)
	}
	return kinds
}

// newWaitsObject returns nil for a task that waits for no other.
func newWaitsObject(queue string, waits inspect.Waits) *waitsObject {
	if !waitsForAny(waits) {
		return nil
	}
	object := &waitsObject{Deleted: waits.Deleted, Group: waits.InGroup}
	for _, task := range waits.Tasks {
		object.Tasks = append(object.Tasks, newTaskObject(queue, task))
	}
	return object
}

func waitsForAny(waits inspect.Waits) bool {
	return len(waits.Tasks) > 0 || waits.Deleted > 0 || waits.InGroup
}

func (c *showCommand) printWaits(task adapters.Task, waits inspect.Waits) error {
	if !waitsForAny(waits) {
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

func (c *showCommand) printTree(task adapters.Task, tree inspect.Tree) error {
	if len(tree.Descendants) == 0 {
		return nil
	}
	fmt.Fprintln(c.out, "\nTree:")
	table := c.out.table()
	for _, node := range slices.Concat([]inspect.Node{{Task: task}}, tree.Descendants) {
		table.add(strings.Repeat("  ", 1+min(node.Depth, shownDepth))+label(node.Task), node.ID, node.Queue,
			statusText(node.Status, node.Skipped), bar(node.Progress, 10), remark(node.Task))
	}
	err := table.flush()
	if tree.More {
		fmt.Fprintln(c.out, "  ... and more, which --json prints")
	}
	return err
}

func (c *showCommand) printFollowUps(task adapters.Task, tree inspect.Tree) error {
	if len(tree.FollowUps) == 0 {
		return nil
	}
	fmt.Fprintln(c.out, "\nFollow-ups:")
	table, kinds := c.out.table(), followUpKinds(task, tree)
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

// remark returns the start of the error of a task that has not finished.
func remark(task adapters.Task) string {
	if task.Status == adapters.Finished {
		return ""
	}
	return brief(task.Error)
}
