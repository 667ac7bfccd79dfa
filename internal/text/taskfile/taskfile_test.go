package taskfile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/slmq"
)

// recorder is a queue that can do everything, and keeps what it is sent.
type recorder struct {
	adapters.Driver
	sent []adapters.Message
}

func (r *recorder) Resolve(string) (*slmq.Backend, error) { return &slmq.Backend{Driver: r}, nil }

func (*recorder) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{Delays: true, Priorities: true, Profiles: true, Ordered: true, Tracking: true}
}

func (r *recorder) Send(_ context.Context, messages []adapters.Message) []error {
	for _, m := range messages {
		m.ID = ""
		r.sent = append(r.sent, m)
	}
	return nil
}

// push returns the messages that a file's tasks become.
func push(file io.Reader) ([]adapters.Message, error) {
	broker := &recorder{}
	queue := slmq.NewPusher(slmq.PusherConfig{Queues: broker}).Queue("q")
	for entry, err := range taskfile.Read(file) {
		if err == nil {
			_, err = queue.PushTask(context.Background(), entry.Task)
		}
		if err != nil {
			return nil, err
		}
	}
	return broker.sent, nil
}

const clean = `{"job": "résumé", "payload": {"n": 9007199254740993, "s": "}\"\\"}, "metadata": {"User": "zoë", "n": 1.50}, "priority": -3, "delay": "90s"}
{"job": "b", "profile": "gpu", "attempts": 2, "timeout": "1m", "backoff": "2s", "key": 18446744073709551615, "group": "g", "dedup": "d", "at": null}
{"unique-for": "1h", "unique": "u", "job": "c", "children": [{"job": "d", "queue": "other"}], "on-finished": {"job": "e"}, "on-failed": {"job": "f"}}
`

func TestEveryWayOfSavingGivesTheSameTasks(t *testing.T) {
	node := func(queue, job string) adapters.Node {
		return adapters.Node{Queue: queue, Message: adapters.Message{Job: job, Profile: "default"}}
	}
	want := []adapters.Message{
		{
			Job: "résumé", Payload: []byte(`{"n": 9007199254740993, "s": "}\"\\"}`), Metadata: map[string]string{"User": "zoë", "n": "1.50"},
			Priority: -3, Delay: 90 * time.Second, Profile: "default",
		},
		{Job: "b", Profile: "gpu", MaxAttempts: 2, Timeout: time.Minute, Backoff: 2 * time.Second, Key: "18446744073709551615", Group: "g", Dedup: "d"},
		{Job: "c", Profile: "default", Plan: &adapters.Plan{
			Unique: "u", UniqueFor: time.Hour, Children: []adapters.Node{node("other", "d")}, OnFinished: new(node("q", "e")), OnFailed: new(node("q", "f")),
		}},
	}
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, file := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"UTF-16LE":       utf16(unicode.LittleEndian),
		"UTF-16BE":       utf16(unicode.BigEndian),
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":    "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n"),
		"no last LF":     strings.TrimSpace(clean),
		"key case":       strings.NewReplacer(`"job"`, `"JOB"`, "on-finished", "onFinished", "unique-for", "Unique_For").Replace(clean),
		"quoted numbers": strings.NewReplacer("-3", `"-3"`, "90s", "1.5 Minutes", ": 2,", ": 2.0,").Replace(clean),
	} {
		if got, err := push(strings.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for line, cause := range map[string]string{
		`{"job": "a",}`:                                     "at column 13",
		`{"job": "a"`:                                       "one whole JSON object",
		`[{"job": "a"}]`:                                    "a task is a JSON object",
		`7`:                                                 "a task is a JSON object",
		"{\"job\": \"a\"}\r{\"job\": \"b\"}":                "bare CR",
		"{\"job\": \"caf\xe9\"}":                            "not UTF-8",
		`{"job": "a "}`:                                     "ends with a space",
		`{"payload": 1}`:                                    `needs a "job"`,
		`{"job": "a", "Job": "b"}`:                          "given twice",
		`{"job": "a", "chidren": []}`:                       `did you mean "children"`,
		`{"job": "a", "children": {}}`:                      "a list of tasks",
		`{"job": "a", "delay": 30}`:                         "delay: ",
		`{"job": "a", "priority": 1.5}`:                     "not a whole number",
		`{"job": "a", "at": "01/02/2027"}`:                  "ambiguous",
		`{"job": "a", "metadata": {"k": {}}}`:               "a string or a number",
		`{"job": "a", "delay": "1s", "at": "2027-01-02"}`:   "not both",
		`{"job": "a", "on-failed": {"job": "b", "x": "y"}}`: `unknown key "x"`,
		`{"job": "a", "children": [` + strings.Repeat(`{"job":"b"},`, adapters.MaxTreeSize) + `{}]}`: "more than 100000",
		strings.Repeat(`{"job":"b","children":[`, 10*adapters.MaxTreeDepth):                          "a tree may have 1000 levels",
	} {
		_, err := push(strings.NewReader("\ufeff{\"job\": \"fine\"}\n\n" + line))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.60s: got %v, want line 3 and %q", line, err, cause)
		}
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, bytes.Repeat([]byte("x"), len(p))), nil
}

func TestAnEndlessLineIsRefusedAtTheLimit(t *testing.T) {
	var file endless
	if _, err := push(&file); err == nil || !strings.Contains(err.Error(), "over the limit") || file.read > taskfile.MaxLine+1<<20 {
		t.Errorf("got %v after %d bytes", err, file.read)
	}
}

func TestPayloadsStayAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("\"\\{}[],: \né😀"))))
		payload, _ := json.Marshal(rapid.MapOf(rapid.String(), texts).Draw(t, "payload"))
		got, err := push(strings.NewReader(`{"payload": ` + string(payload) + ` ,"job":"a"}`))
		if err != nil || !bytes.Equal(got[0].Payload, payload) {
			t.Fatalf("%s became %+v, %v", payload, got, err)
		}
	})
}

// FuzzRead holds the parser to what encoding/json finds in the same line.
func FuzzRead(f *testing.F) {
	for line := range strings.Lines(clean) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		got, err := push(strings.NewReader(line))
		var want map[string]json.RawMessage
		if err != nil || json.Unmarshal([]byte(line), &want) != nil || len(got) != 1 {
			return
		}
		if payload, ok := want["payload"]; ok && !bytes.Equal(got[0].Payload, payload) {
			t.Errorf("the payload is %s, want %s", got[0].Payload, payload)
		}
		var job string
		if json.Unmarshal(want["job"], &job) == nil && got[0].Job != job {
			t.Errorf("the job is %q, want %q", got[0].Job, job)
		}
	})
}
