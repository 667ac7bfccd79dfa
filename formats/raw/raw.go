// Package raw is the format of a queue whose messages are nothing but the
// payload of one job: S3 and EventBridge events, SNS notifications, Punchkick's
// jobs, or whatever another program sends.
//
// A push writes the payload alone. A task that slmq puts back has counts to
// keep, and travels in slmq's own envelope from then on.
package raw

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/queuemanager"
)

// Plugin offers the format under the name "raw". Its options are the fields of
// [Format], and the job is named after the queue unless they say otherwise.
func Plugin() queuemanager.FormatPlugin {
	return queuemanager.FormatPlugin{Name: "raw", New: func(queue string, options queuemanager.Setting) (adapters.Format, error) {
		var f Format
		err := options.Decode(&f)
		f.Job = cmp.Or(f.Job, queue)
		return f, err
	}}
}

// Format implements [adapters.Format] and [adapters.Codec].
type Format struct {
	// Job is the job of every message.
	Job string `yaml:"job"`

	// SNS takes the message out of an SNS notification. Other bodies stay as they are.
	SNS bool `yaml:"sns"`
}

// receivedKey is metadata that tells a task that is put back from a new one.
const receivedKey = "__raw__"

// maxDelay is the longest that SQS waits without help from the body.
const maxDelay = 15 * time.Minute

// Encode implements [adapters.Format].
func (f Format) Encode(m adapters.Message, text bool) ([]byte, error) {
	if m.Metadata[receivedKey] != "" {
		return envelope.Format{}.Encode(m, text)
	}
	if m.Job != f.Job {
		return nil, adapters.Unsupported(`this raw queue carries only the job %q: set "job" in its "format-options", or push %q to another queue`, f.Job, m.Job)
	}
	if what := extra(&m, text); what != "" {
		return nil, adapters.Unsupported(`a raw message has no room for %s: leave it out, or use the format "slmq"`, what)
	}
	if _, err := (envelope.Format{}).Decode(m.Payload); !errors.Is(err, envelope.ErrForeign) {
		return envelope.Format{}.Encode(m, text) // alone, it would be read as an envelope
	}
	return m.Payload, nil
}

// extra names something of a message that neither its body nor the broker keeps.
func extra(m *adapters.Message, text bool) string {
	switch {
	case len(m.Metadata) > 0:
		return "metadata"
	case m.MaxAttempts != 0 || m.RetryFor != 0 || m.Timeout != 0 || m.Backoff != 0:
		return "a task's own attempts, retry deadline, timeout or backoff"
	case m.Key != "":
		return "a key"
	case m.Awaited || m.Tracked || m.Follows != "":
		return "the id by which a store follows a task"
	case m.Sealed:
		return "the mark of an encrypted payload"
	case m.Blob != "":
		return "the reference of an offloaded payload"
	case m.Delay > maxDelay:
		return "a delay of over 15 minutes on SQS"
	case text && !envelope.IsText(m.Payload):
		return "binary data on SQS"
	}
	return ""
}

// Decode implements [adapters.Format].
func (f Format) Decode(body []byte) (adapters.Message, error) {
	m, err := envelope.Format{}.Decode(body)
	if errors.Is(err, envelope.ErrForeign) {
		m = adapters.Message{Job: f.Job, Payload: body, Profile: adapters.DefaultProfile}
		if f.SNS {
			unwrap(&m)
		}
	} else if err != nil {
		return m, err
	}
	if m.Metadata == nil {
		m.Metadata = map[string]string{}
	}
	m.Metadata[receivedKey] = "1"
	return m, nil
}

// Marshal implements [adapters.Codec], as for any queue: bytes stay as they are,
// and anything else is JSON.
func (Format) Marshal(payload any) ([]byte, error) { return codec.JSON{}.Marshal(payload) }

// Unmarshal implements [adapters.Codec]. A json.RawMessage gets the body even if
// it is no JSON. An empty list also fits a struct or a map, since PHP has only one
// empty array.
func (Format) Unmarshal(data []byte, payload any) error {
	if raw, ok := payload.(*json.RawMessage); ok {
		payload = (*[]byte)(raw)
	}
	err := codec.JSON{}.Unmarshal(data, payload)
	if err != nil && string(bytes.TrimSpace(data)) == "[]" && (codec.JSON{}).Unmarshal([]byte("{}"), payload) == nil {
		return nil
	}
	return err
}
