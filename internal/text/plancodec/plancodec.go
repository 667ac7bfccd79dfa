// Package plancodec writes and reads the plan of a message, which an envelope leaves out. Spools,
// outboxes and stored schedules keep it beside the envelope, under a version of their own.
package plancodec

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// The SQL function push of the Postgres adapter writes this format too.
type plan struct {
	Children   []*node `json:"children,omitempty"`
	OnFinished *node   `json:"on_finished,omitempty"`
	OnFailed   *node   `json:"on_failed,omitempty"`
	OnEnded    *node   `json:"on_ended,omitempty"`

	// A spool has no unique or debounced tasks. The times are in nanoseconds.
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

// Encode returns the envelope of a message, and its plan as JSON, which is nil if it has none.
func Encode(m *adapters.Message) (body, encodedPlan []byte) {
	if m.Plan != nil {
		encodedPlan, _ = json.Marshal(packPlan(m.Plan)) // texts and bytes always encode
	}
	return envelope.Append(nil, m), encodedPlan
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

// Decode undoes [Encode]. With an error, it returns as much of the message as it could read.
func Decode(body, encodedPlan []byte) (adapters.Message, error) {
	root := &node{Envelope: body}
	var planErr, err error
	if len(encodedPlan) > 0 {
		planErr = json.Unmarshal(encodedPlan, &root.Plan)
	}
	n := root.unpack(&err)
	return n.Message, errors.Join(planErr, err)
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
