package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// task is a whole task as one JSON object.
type task struct {
	ID       string            `json:"id"`
	Job      string            `json:"job"`
	Queue    string            `json:"queue"`
	Attempt  int               `json:"attempt"`
	Key      string            `json:"key"`
	Tick     time.Time         `json:"tick,omitzero"`
	Metadata map[string]string `json:"metadata"`

	Payload       json.RawMessage `json:"payload,omitempty"`
	PayloadBase64 []byte          `json:"payload_base64,omitempty"`

	Graph
}

// EncodeTask returns the task of a job's context as one line of JSON, with its newline.
// It fails as [ReadGraph] does.
func EncodeTask(ctx context.Context, payload []byte) (line []byte, err error) {
	t := task{Metadata: map[string]string{}, Payload: json.RawMessage("null")}
	if len(payload) > 0 {
		t.Payload, t.PayloadBase64 = jsonOrBytes(payload)
	}
	if run := slmq.Current(ctx); run != nil {
		t.ID, t.Job, t.Queue, t.Attempt, t.Key = run.ID(), run.Job(), run.Queue().Name(), run.Attempt(), run.Options().Key
		t.Tick, _ = schedules.Tick(ctx)
		if metadata := run.Metadata(); metadata != nil {
			t.Metadata = metadata
		}
	}
	if t.Graph, err = ReadGraph(ctx, MaxGraph); err != nil {
		return nil, err
	}
	line, err = codec.JSON{}.Marshal(t)
	// JSON lets these stand in a string, but some languages end a line at them.
	for separator, escape := range map[string]string{"\u2028": `\u2028`, "\u2029": `\u2029`} {
		if bytes.Contains(line, []byte(separator)) {
			line = bytes.ReplaceAll(line, []byte(separator), []byte(escape))
		}
	}
	return append(line, '\n'), err
}

// jsonOrBytes returns the data in the first place if it is JSON, and else in the second.
func jsonOrBytes(data []byte) (json.RawMessage, []byte) {
	if json.Valid(data) && utf8.Valid(data) {
		return data, nil
	}
	return nil, data
}
