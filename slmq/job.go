package slmq

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/codec"
)

// Job does one kind of work on payloads of type P. One value serves all tasks,
// several at a time. It should return soon after its context ends.
//
// A struct or map travels as JSON, and a []byte as it is. If P has a method
// Validate() error, it is called at the push and again before the run.
type Job[P any] interface {
	Execute(ctx context.Context, payload P) error
}

// JobFunc is a function as a [Job].
type JobFunc[P any] func(ctx context.Context, payload P) error

// Execute calls the function.
func (f JobFunc[P]) Execute(ctx context.Context, payload P) error { return f(ctx, payload) }

// RawPayload is the payload type of a job that passes its input on unread. It
// gets the bytes that were pushed or, on a queue whose format is not JSON, the
// same value as JSON.
type RawPayload []byte

// Definition is a job's name, payload type and default options: all that a
// producer needs to know.
type Definition[P any] struct {
	declaration
}

// Declaration is a [Definition] of any payload type.
type Declaration interface {
	// Name returns the job's name.
	Name() string

	// Aliases returns the job's other names.
	Aliases() []string

	declared() declaration
}

type declaration struct {
	name    string
	aliases []string
	options []Option

	// vet refuses a payload of another Go type unless the job could read it.
	vet func(payload any, data []byte, c adapters.Codec) error
}

func (d declaration) Name() string          { return d.name }
func (d declaration) Aliases() []string     { return slices.Clone(d.aliases) }
func (d declaration) declared() declaration { return d }

// Define declares a job.
func Define[P any](name string, defaults ...Option) Definition[P] {
	vet := func(payload any, data []byte, c adapters.Codec) error {
		if _, ok := payload.(P); ok {
			return nil
		}
		_, err := decode[P](data, c)
		return err
	}
	return Definition[P]{declaration{name: name, aliases: resolve(defaults).aliases, options: defaults, vet: vet}}
}

// Task returns a request to run the job.
func (d Definition[P]) Task(payload P, options ...Option) Task {
	return Task{job: d.name, payload: payload, options: options, defaults: d.options, aliases: d.aliases, typed: true}
}

// Handler is a job with its definition, ready for a [Worker].
type Handler struct {
	declaration
	execute func(ctx context.Context, data []byte, c adapters.Codec) error
	batch   *batchHandler // nil for a plain job
	pool    Pool          // nil unless the job is one
}

// Handle pairs a job with its definition.
func Handle[P any](definition Definition[P], job Job[P]) Handler {
	pool, _ := job.(Pool)
	return Handler{declaration: definition.declaration, pool: pool, execute: func(ctx context.Context, data []byte, c adapters.Codec) error {
		payload, err := decode[P](data, c)
		if err != nil {
			return Current(ctx).buryUnreadable(err)
		}
		return job.Execute(ctx, payload)
	}}
}

// HandleAny makes a job take every task that no other handler does.
func HandleAny(job Job[RawPayload]) Handler {
	handler := Handle(Define[RawPayload](""), job)
	handler.name = anyJob
	return handler
}

// anyJob is no valid name, so no definition can be mistaken for it.
const anyJob = "\x00any"

func decode[P any](data []byte, c adapters.Codec) (payload P, err error) {
	if raw, ok := any(&payload).(*RawPayload); !ok {
		err = c.Unmarshal(data, &payload)
	} else if _, plain := c.(codec.JSON); plain {
		err = c.Unmarshal(data, (*[]byte)(raw))
	} else {
		err = c.Unmarshal(data, (*json.RawMessage)(raw))
	}
	if err != nil {
		return payload, fmt.Errorf("cannot read the payload as %T: %w", payload, err)
	}
	if !mayValidate(&payload) {
		return payload, nil
	}
	return payload, validate(payload)
}
