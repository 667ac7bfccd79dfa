package slmqtest_test

import (
	"strings"
	"testing"

	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqtest"
)

func TestAssertPushedComparesGraphs(t *testing.T) {
	graph := func(followUp string, after ...string) slmq.Task {
		return slmq.Graph(
			slmq.NewTask("step", 1, slmq.Name("a")), slmq.NewTask("step", 2, slmq.Name("b")), slmq.NewTask("join", 3, slmq.After(after...)),
		).With(slmq.OnEnded(slmq.NewTask(followUp, nil)))
	}
	s := &spy{TB: t}
	h := slmqtest.New(s)
	if _, err := h.Pusher().Queue("q").PushTask(t.Context(), graph("report", "a", "b")); err != nil {
		t.Fatal(err)
	}
	if h.AssertPushed("q", graph("report", "b", "a")); s.complaint != "" {
		t.Fatal(s.complaint)
	}
	for _, other := range []slmq.Task{graph("report", "a"), graph("alert", "a", "b")} {
		s.complaint = ""
		h.AssertPushed("q", other)
		if !strings.Contains(s.complaint, `after ["a" "b"]`) || !strings.Contains(s.complaint, "job=report") {
			t.Errorf("the complaint is %q", s.complaint)
		}
	}
}
