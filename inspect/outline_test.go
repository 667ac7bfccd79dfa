package inspect_test

import (
	"fmt"
	"math"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func anOutlineHasTheShapeOfItsTree(s *trees) {
	child := func(name string, options ...slmq.Option) slmq.Task {
		return named(name, slmq.Name(name)).With(options...)
	}
	root := s.push(slmq.Graph(
		child("last", slmq.After("wide", "gone")),
		child("wide", elsewhere, slmq.Children(slices.Repeat([]slmq.Task{named("leaf")}, 1200)...)),
		child("gone"),
	).With(slmq.OnFinished(named("follow-up"))))[0]
	s.awaitCounts(s.other, adapters.Counts{adapters.Waiting: 1, adapters.Pending: 1200})
	expect.NoError(s.T, s.q.Change(s.Context(), adapters.Change{Action: adapters.Delete}, root+".3")...)

	outline, err := s.q.Outline(s.Context(), root, math.MaxInt)
	expect.NoError(s.T, err)
	var got []string
	for _, task := range outline.Tasks[:4] {
		got = append(got, fmt.Sprintf("%s %s/%s below %d after %v", task.Name, task.Status, task.OwnStatus, task.Parent, task.After))
	}
	expect.Equal(s.T, "the first tasks", got, []string{
		" failed/success below -1 after []", "last pending/pending below 0 after [2]",
		"wide waiting/waiting below 0 after []", " pending/pending below 2 after []",
	})
	expect.Equal(s.T, "tasks, deleted and unread", []int{len(outline.Tasks), outline.Deleted, outline.Unread}, []int{1203, 1, 0})

	part, err := s.q.Outline(s.Context(), root+".2", 500)
	expect.NoError(s.T, err)
	if len(part.Tasks) > 500 || len(part.Tasks)+part.Unread != 1201 {
		s.Errorf("a part has %d tasks, and lacks %d", len(part.Tasks), part.Unread)
	}

	wide, err := s.q.TaskAlone(s.Context(), root+".2")
	expect.NoError(s.T, err)
	expect.Equal(s.T, "the payload", string(wide.Payload), `"wide"`)
	_, err = s.q.Outline(s.Context(), root+".3", 500)
	expect.ErrorIs(s.T, err, adapters.ErrNotFound)
}
