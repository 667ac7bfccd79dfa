package protocol

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/slmq"
)

// MaxReply is the length of the longest reply, in bytes. Its children are held to what a task file allows.
const MaxReply = taskfile.MaxLine

// ErrTooLong refuses a reply of more than [MaxReply] bytes.
var ErrTooLong = fmt.Errorf("it is over the limit of %d MiB", MaxReply>>20)

// Kind is what a reply is for.
type Kind string

// Each kind is named for the key that marks it.
const (
	Ready    Kind = "ready"
	Progress Kind = "progress"
	Success  Kind = "result"
	Failure  Kind = "error"
)

// Reply is one JSON object from a job.
type Reply struct {
	Kind     Kind
	Progress float64

	id         string // of the task; empty if the job does not say
	result     json.RawMessage
	children   []slmq.Task
	failure    string
	bury       bool
	retryAfter *time.Duration
}

var replyKeys = []string{"ready", "progress", "result", "children", "error", "bury", "retry_after", "id"}

// ParseReply reads a reply. A key that is null counts as left out, since that is how many
// languages write an unset field. Only {"result": null} means something by itself.
//
// An error does not quote the line: it is stored unencrypted, and the line may hold a result.
func ParseReply(line []byte) (reply Reply, err error) {
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	if !utf8.Valid(line) {
		return Reply{}, errors.New("it is not UTF-8 text")
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(line, &fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return Reply{}, fmt.Errorf("it is not JSON, near byte %d", syntax.Offset)
	}
	if err != nil {
		return Reply{}, errors.New(`it is not a JSON object, such as {"result": 42}`)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if err := reply.set(key, fields[key]); err != nil {
			return Reply{}, err
		}
	}
	if reply.Kind == "" && fields["result"] != nil {
		reply.Kind = Success
	}
	switch {
	case reply.Kind == "":
		return Reply{}, errors.New(`it needs one of "ready", "progress", "result" and "error"`)
	case reply.Kind != Failure && (reply.bury || reply.retryAfter != nil):
		return Reply{}, errors.New(`"bury" and "retry_after" need an "error"`)
	case reply.bury && reply.retryAfter != nil:
		return Reply{}, errors.New(`give "bury" or "retry_after", not both`)
	}
	return reply, nil
}

func (r *Reply) set(key string, value json.RawMessage) (err error) {
	if !slices.Contains(replyKeys, key) {
		return parse.Unknown("key", key, replyKeys)
	}
	if string(value) == "null" {
		return nil
	}
	var kind Kind // that the key implies, if any
	switch key {
	case "ready":
		var ready bool
		if err = decode(value, &ready, "true"); ready {
			kind = Ready
		}
	case "progress":
		kind, err = Progress, decode(value, &r.Progress, "a number from 0 to 1")
	case "result":
		kind, r.result = Success, value
	case "children":
		if r.children, err = taskfile.Children(value); len(r.children) > 0 {
			kind = Success
		}
	case "error":
		kind, err = Failure, decode(value, &r.failure, "a string")
	case "bury":
		err = decode(value, &r.bury, "true or false")
	case "retry_after":
		r.retryAfter, err = decodeDuration(value)
	case "id":
		err = decode(value, &r.id, "a string")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	if kind != "" && r.Kind != "" && kind != r.Kind {
		return fmt.Errorf("give %q or %q, not both", r.Kind, kind)
	}
	r.Kind = cmp.Or(r.Kind, kind)
	return nil
}

func decode[T any](value json.RawMessage, into *T, wanted string) error {
	if json.Unmarshal(value, into) != nil {
		return errors.New("it must be " + wanted)
	}
	return nil
}

func decodeDuration(value json.RawMessage) (*time.Duration, error) {
	var text string
	if err := decode(value, &text, `a string with a unit, such as "30s"`); err != nil {
		return nil, err
	}
	duration, err := parse.Duration(text)
	return &duration, err
}

// EndsTask tells whether the reply is a [Success] or a [Failure].
func (r Reply) EndsTask() bool { return r.Kind == Success || r.Kind == Failure }

// CheckTask refuses a reply that names a task, and not that of the job's context.
func (r Reply) CheckTask(ctx context.Context) error {
	if run := slmq.Current(ctx); r.id != "" && run != nil && r.id != run.ID() {
		return errors.New(`its "id" is not that of the task`)
	}
	return nil
}

// Apply ends the task of a job's context as a [Success] or a [Failure] says, and returns the job's error.
func (r Reply) Apply(ctx context.Context) error {
	if r.Kind == Failure {
		return r.err()
	}
	if err := SetResult(ctx, r.result); err != nil {
		return err
	}
	if run := slmq.Current(ctx); run != nil && len(r.children) > 0 {
		return run.AddChildren(ctx, r.children...)
	}
	return nil
}

func (r Reply) err() error {
	err := errors.New(cmp.Or(r.failure, "the job failed, and gave no reason"))
	switch {
	case r.bury:
		return slmq.Bury(err)
	case r.retryAfter != nil:
		return slmq.RetryAfter(*r.retryAfter, err)
	}
	return err
}
