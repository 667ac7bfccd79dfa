package slmqtest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/slmq"
)

// Push is a task as it was pushed, with its payload decoded again.
type Push[P any] struct {
	ID, Queue string
	Payload   P
	Metadata  map[string]string
	Delay     time.Duration
	Priority  int
	Profile   string
	Key       string
	Group     string
}

// Pushed returns the tasks of a job that were pushed so far, in order, whether or
// not they have run. Children are not pushed; [Harness.Drain] shows them.
func Pushed[P any](h *Harness, job slmq.Definition[P]) (pushes []Push[P]) {
	h.t.Helper()
	_, pushed := h.recorder.snapshot()
	for _, n := range pushed {
		if n.Job == job.Name() {
			push := Push[P]{
				ID: n.ID, Queue: n.Queue, Metadata: n.Metadata, Delay: n.Delay,
				Priority: int(n.Priority), Profile: n.Profile, Key: n.Key, Group: n.Group,
			}
			h.check(codec.JSON{}.Unmarshal(n.Payload, &push.Payload))
			pushes = append(pushes, push)
		}
	}
	return pushes
}

// AssertPushed fails the test unless a task with the same job, payload, options
// and children was pushed to the queue. It may have had more metadata, and its
// delay may differ by a hundredth, as one from slmq.At does.
func (h *Harness) AssertPushed(queue string, task slmq.Task) {
	h.t.Helper()
	scratch := &recorder{queues: h.recorder.queues}
	_, err := h.newPusher(scratch, nil).Queue(queue).PushTask(h.t.Context(), task)
	h.check(err)
	want := scratch.pushed[0]

	_, pushed := h.recorder.snapshot()
	if !slices.ContainsFunc(pushed, func(got adapters.Node) bool { return matches(&got, &want) }) {
		h.t.Errorf("slmqtest: this task was not pushed:\n%sthese were:\n%s", describe("  ", want), describe("  ", pushed...))
	}
}

// AssertNothingPushed fails the test if any task was pushed.
func (h *Harness) AssertNothingPushed() {
	h.t.Helper()
	if _, pushed := h.recorder.snapshot(); len(pushed) > 0 {
		h.t.Errorf("slmqtest: tasks were pushed:\n%s", describe("  ", pushed...))
	}
}

func matches(got, want *adapters.Node) bool {
	if got == nil || want == nil {
		return got == want
	}
	for key, value := range want.Metadata {
		if found, ok := got.Metadata[key]; !ok || found != value {
			return false
		}
	}
	return (got.Delay-want.Delay).Abs() <= want.Delay/100 && samePayload(got.Payload, want.Payload) &&
		samePlan(got.Plan, want.Plan) && reflect.DeepEqual(rest(*got), rest(*want))
}

// rest is what is compared exactly.
func rest(n adapters.Node) adapters.Node {
	n.ID, n.Metadata, n.Delay, n.Payload, n.Plan = "", nil, 0, nil, nil
	n.After = slices.Compact(slices.Sorted(slices.Values(n.After)))
	return n
}

// samePayload takes a struct and a map with the same JSON for the same.
func samePayload(got, want []byte) bool {
	var a, b any
	return string(got) == string(want) ||
		json.Valid(got) && json.Valid(want) && codec.JSON{}.Unmarshal(got, &a) == nil && codec.JSON{}.Unmarshal(want, &b) == nil && reflect.DeepEqual(a, b)
}

func samePlan(got, want *adapters.Plan) bool {
	if got == nil || want == nil {
		return got == want
	}
	return got.Unique == want.Unique && got.UniqueFor == want.UniqueFor && got.Debounce == want.Debounce && got.MaxDelay == want.MaxDelay &&
		matches(got.OnFinished, want.OnFinished) && matches(got.OnFailed, want.OnFailed) && matches(got.OnEnded, want.OnEnded) &&
		slices.EqualFunc(got.Children, want.Children, func(a, b adapters.Node) bool { return matches(&a, &b) })
}

func describe(indent string, nodes ...adapters.Node) string {
	var text strings.Builder
	for _, n := range nodes {
		n.ID = ""
		header, _, _ := strings.Cut(string(envelope.Append(nil, &n.Message)), "\n")
		_, options, _ := strings.Cut(header, " ")
		fmt.Fprintf(&text, "%squeue=%s %s %#.500q\n", indent, n.Queue, strings.ReplaceAll(options, "&", " "), n.Payload)
		if len(n.After) > 0 {
			fmt.Fprintf(&text, "%s  after %q\n", indent, n.After)
		}
		if n.Plan == nil {
			continue
		}
		if n.Plan.Unique != "" {
			fmt.Fprintf(&text, "%s  unique %q for %v\n", indent, n.Plan.Unique, n.Plan.UniqueFor)
		}
		if n.Plan.Debounce != "" {
			fmt.Fprintf(&text, "%s  debounce %q for at most %v\n", indent, n.Plan.Debounce, n.Plan.MaxDelay)
		}
		text.WriteString(describe(indent+"  child ", n.Plan.Children...))
		for _, followUp := range n.Plan.FollowUps() {
			if followUp != nil {
				text.WriteString(describe(indent+"  follow-up ", *followUp))
			}
		}
	}
	return text.String()
}
