package jsonview

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// Show returns the object of a task with all that lies around it: its descendants, its follow-ups and
// what it waits for. The format is the queue's.
func Show(ctx context.Context, q *inspect.Queue, format adapters.Format, task adapters.Task) (*Task, error) {
	tree, err := TreeOf(ctx, q, task, math.MaxInt)
	if err != nil {
		return nil, err
	}
	waitsFor, err := q.WaitsFor(ctx, task, math.MaxInt)
	if err != nil {
		return nil, err
	}
	task.Payload = Readable(format, task.Payload)
	object := nest(q.Name(), task, tree)
	object.WaitsFor = newWaits(q.Name(), waitsFor)
	return object, nil
}

// TreeOf is [inspect.Queue.Tree], and asks the broker nothing for a task that has no tree.
func TreeOf(ctx context.Context, q *inspect.Queue, task adapters.Task, limit int) (inspect.Tree, error) {
	if task.Children == 0 && len(task.FollowUps) == 0 {
		return inspect.Tree{}, nil
	}
	return q.Tree(ctx, task.ID, limit)
}

// Readable turns the payload of another framework's format into JSON, if it can.
func Readable(format adapters.Format, payload []byte) []byte {
	var converted json.RawMessage
	if codec, ok := format.(adapters.Codec); ok && codec.Unmarshal(payload, &converted) == nil {
		return converted
	}
	return payload
}

// nest returns the object of a task, with those of its descendants and follow-ups inside.
func nest(queue string, task adapters.Task, tree inspect.Tree) *Task {
	objects := map[string]*Task{}
	for _, node := range slices.Concat([]inspect.Node{{Task: task}}, tree.Descendants) {
		object := NewTask(queue, node.Task)
		object.Children, objects[node.ID] = []*Task{}, object
		if parent := objects[node.Parent]; parent != nil {
			parent.Children = append(parent.Children, object)
		}
	}
	kinds := FollowUpKinds(task, tree)
	for _, f := range tree.FollowUps {
		object := NewTask(queue, f)
		objects[f.ID] = object
		if followed := objects[f.Follows]; followed != nil {
			followed.FollowUps = append(followed.FollowUps, followUp{kinds[f.ID], !f.Dormant, object})
		}
	}
	return objects[task.ID]
}

// FollowUpKinds returns the kind of each follow-up of a tree, by its id.
func FollowUpKinds(root adapters.Task, tree inspect.Tree) map[string]string {
	kinds := map[string]string{}
	note := func(task adapters.Task) {
		for _, f := range task.FollowUps {
			kinds[f.ID] = f.Kind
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

// newWaits returns nil for a task that waits for no other.
func newWaits(queue string, w inspect.Waits) *waits {
	if !WaitsForAny(w) {
		return nil
	}
	object := &waits{Deleted: w.Deleted, Group: w.InGroup}
	for _, task := range w.Tasks {
		object.Tasks = append(object.Tasks, NewTask(queue, task))
	}
	return object
}

// WaitsForAny tells whether a task waits for another.
func WaitsForAny(w inspect.Waits) bool {
	return len(w.Tasks) > 0 || w.Deleted > 0 || w.InGroup
}
