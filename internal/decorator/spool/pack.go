package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// A spooled task keeps its id and its job's name. Its payload is the envelope of
// the real message, and these keys of its metadata hold the rest. The SQL function
// push of the Postgres adapter writes this format too.
const (
	versionKey = "spool"
	dueKey     = "due"
	planKey    = "plan"

	version = "1"
)

type plan struct {
	Children   []*node `json:"children,omitempty"`
	OnFinished *node   `json:"on_finished,omitempty"`
	OnFailed   *node   `json:"on_failed,omitempty"`
	OnEnded    *node   `json:"on_ended,omitempty"`

	// Only an outbox has unique and debounced tasks. The times are in nanoseconds.
	Unique    string        `json:"unique,omitempty"`
	UniqueFor time.Duration `json:"unique_for,omitempty"`
	Debounce  string        `json:"debounce,omitempty"`
	MaxDelay  time.Duration `json:"max_delay,omitempty"`
}

type node struct {
	Queue    string `json:"queue"`
	Envelope []byte `json:"envelope"`
	Plan     *plan  `json:"plan,omitempty"`

	NotBefore time.Time `json:"not_before,omitzero"`
	After     []string  `json:"after,omitempty"`
}

func pack(m adapters.Message, pushed time.Time) adapters.Message {
	metadata := map[string]string{versionKey: version, dueKey: pushed.Add(m.Delay).UTC().Format(time.RFC3339Nano)}
	if m.Plan != nil {
		encoded, _ := json.Marshal(packPlan(m.Plan)) // texts and bytes always encode
		metadata[planKey] = string(encoded)
	}
	return adapters.Message{ID: m.ID, Job: m.Job, Profile: adapters.DefaultProfile, Metadata: metadata, Payload: envelope.Append(nil, &m)}
}

func packPlan(p *adapters.Plan) *plan {
	if p == nil {
		return nil
	}
	packed := &plan{
		OnFinished: packNode(p.OnFinished), OnFailed: packNode(p.OnFailed), OnEnded: packNode(p.OnEnded),
		Unique: p.Unique, UniqueFor: p.UniqueFor, Debounce: p.Debounce, MaxDelay: p.MaxDelay,
	}
	for i := range p.Children {
		packed.Children = append(packed.Children, packNode(&p.Children[i]))
	}
	return packed
}

func packNode(n *adapters.Node) *node {
	if n == nil {
		return nil
	}
	return &node{Queue: n.Queue, Envelope: envelope.Append(nil, &n.Message), Plan: packPlan(n.Plan), NotBefore: n.NotBefore, After: n.After}
}

// unpack returns the real message, with what is left of its delay.
func unpack(spooled adapters.Message) (adapters.Message, error) {
	if found := spooled.Metadata[versionKey]; found != version {
		return adapters.Message{}, fmt.Errorf("the task has spool version %q, and this slmq reads %s; upgrade it, then retry the task", found, version)
	}
	root := &node{Envelope: spooled.Payload}
	due, err := time.Parse(time.RFC3339Nano, spooled.Metadata[dueKey])
	if encoded, ok := spooled.Metadata[planKey]; ok {
		err = errors.Join(err, json.Unmarshal([]byte(encoded), &root.Plan))
	}
	n := root.unpack(&err)
	if n.Delay > 0 {
		n.Delay = max(time.Until(due), 0)
	}
	return n.Message, err
}

// unpack records the first failure in err.
func (n *node) unpack(err *error) *adapters.Node {
	if n == nil {
		return nil
	}
	m, failure := envelope.Format{}.Decode(n.Envelope)
	if *err == nil {
		*err = failure
	}
	if n.Plan != nil {
		m.Plan = &adapters.Plan{
			OnFinished: n.Plan.OnFinished.unpack(err), OnFailed: n.Plan.OnFailed.unpack(err), OnEnded: n.Plan.OnEnded.unpack(err),
			Unique: n.Plan.Unique, UniqueFor: n.Plan.UniqueFor, Debounce: n.Plan.Debounce, MaxDelay: n.Plan.MaxDelay,
		}
		for _, child := range n.Plan.Children {
			if child := child.unpack(err); child != nil {
				m.Plan.Children = append(m.Plan.Children, *child)
			}
		}
	}
	return &adapters.Node{Queue: n.Queue, Message: m, NotBefore: n.NotBefore, After: n.After}
}
