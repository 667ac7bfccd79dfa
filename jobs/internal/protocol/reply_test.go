package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
)

var goodReplies = map[string]Kind{
	`{"ready": true}`:                     Ready,
	"\uFEFF{\"ready\": true}\r\n":         Ready,
	`{"progress": 0}`:                     Progress,
	`{"result": null}`:                    Success,
	`{"result": false, "id": "a"}`:        Success,
	`{"children": [{"job": "a"}]}`:        Success,
	`{"result": 1, "children": []}`:       Success,
	`{"error": ""}`:                       Failure,
	`{"error": "x", "bury": true}`:        Failure,
	`{"error": "x", "retry_after": "1m"}`: Failure,

	// As a language writes a struct.
	`{"ready": false, "result": 1, "children": null, "error": null, "bury": false, "retry_after": null}`: Success,
	`{"ready": false, "result": null, "children": [], "error": "x", "bury": false, "progress": null}`:    Failure,
}

var badReplies = map[string]string{
	`secret`:                            "not JSON",
	`{"result": "secret"} {}`:           "not JSON",
	`{"result": NaN}`:                   "not JSON",
	"{\"result\": \"secret\xff\"}":      "not UTF-8",
	`["secret"]`:                        "not a JSON object",
	`null`:                              "it needs one of",
	`{}`:                                "it needs one of",
	`{"ready": false}`:                  "it needs one of",
	`{"ready": "secret"}`:               "ready: it must be true",
	`{"progress": "secret"}`:            "progress: it must be a number",
	`{"error": {"message": "secret"}}`:  "error: it must be a string",
	`{"result": "secret", "error": ""}`: "not both",
	`{"result": 1, "bury": true}`:       `need an "error"`,
	`{"error": "x", "retry_after": 30}`: `such as "30s"`,
	`{"error": "x", "retryAfter": "1"}`: `did you mean "retry_after"`,
	`{"children": 1}`:                   "a list of tasks",
	`{"children": [{"job": "a"}, 1]}`:   "children: task 2",

	`{"error": "x", "retry_after": "-1s"}`:              "not a duration",
	`{"error": "x", "retry_after": "1s", "bury": true}`: "not both",
}

func TestParseReply(t *testing.T) {
	for line, want := range goodReplies {
		if reply, err := ParseReply([]byte(line)); reply.Kind != want || err != nil {
			t.Errorf("%s is %q, %v", line, reply.Kind, err)
		}
	}
	for line, want := range badReplies {
		_, err := ParseReply([]byte(line))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestAWaitOfZeroIsNotTheOrdinaryBackoff(t *testing.T) {
	reply, err := ParseReply([]byte(`{"error": "x", "retry_after": "0s"}`))
	expect.NoError(t, err)
	retry, ok := errors.AsType[*events.RetryError](reply.Apply(t.Context()))
	if !ok || retry.Delay != time.Duration(0) {
		t.Errorf("got %#v", retry)
	}
}

func FuzzParseReply(f *testing.F) {
	for line := range goodReplies {
		f.Add([]byte(line))
	}
	for line := range badReplies {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		reply, err := ParseReply(line)
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		expect.NoError(t, json.Unmarshal(bytes.TrimPrefix(line, []byte("\uFEFF")), &fields))
		if fields[string(reply.Kind)] == nil && len(reply.children) == 0 {
			t.Errorf("the kind is %q", reply.Kind)
		}
		if failed := fields["error"] != nil && string(fields["error"]) != "null"; failed != (reply.Kind == Failure) {
			t.Errorf("the kind is %q, and the error %s", reply.Kind, fields["error"])
		}
		if reply.result != nil && !bytes.Equal(reply.result, fields["result"]) {
			t.Errorf("the result is %s", reply.result)
		}
	})
}

// Whatever its bytes, a payload arrives whole, on one line.
func FuzzEncodeTask(f *testing.F) {
	for _, payload := range []string{"{\r\n\"a\": 1}\n", "\"\u2028\u2029\uFFFD\"", "\"\xff\"", "a\nb", " ", "null", `"\\` + "\u2028\""} {
		f.Add([]byte(payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		line, err := EncodeTask(t.Context(), payload)
		expect.NoError(t, err)
		expect.Equal(t, "the end of the line", bytes.IndexAny(line, "\r\n\u2028\u2029"), len(line)-1)
		var got task
		expect.NoError(t, json.Unmarshal(line, &got))
		if got.Payload == nil {
			expect.Equal(t, "the bytes", got.PayloadBase64, payload)
		} else if len(payload) > 0 {
			expect.Equal(t, "the JSON", decodeAny(t, got.Payload), decodeAny(t, payload))
		}
	})
}

func decodeAny(t *testing.T, data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	expect.NoError(t, decoder.Decode(&value))
	return value
}
