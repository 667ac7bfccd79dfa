package taskfile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"reflect"
	"slices"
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
{"children": [{"job": "g", "name": 1}, {"after": [1, "none"], "job": "h"}, {"name": "none", "children": []}], "on-ended": {"job": "i"}}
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
		{Job: "(graph)", Profile: "default", Plan: &adapters.Plan{
			Children: []adapters.Node{node("q", "g"), node("q", "h"), node("q", "(graph)")}, OnEnded: new(node("q", "i")),
		}},
	}
	graph := want[3].Plan.Children
	graph[0].Name, graph[1].After = "1", []string{"1", "none"}
	graph[2].Name, graph[2].Plan = "none", &adapters.Plan{Children: []adapters.Node{}}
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
		`{"job": "a",}`:                       "at column 13",
		`{"job": "a"`:                         "one whole JSON object",
		`[{"job": "a"}]`:                      "a task is a JSON object",
		`7`:                                   "a task is a JSON object",
		"{\"job\": \"a\"}\r{\"job\": \"b\"}":  "bare CR",
		"{\"job\": \"caf\xe9\"}":              "not UTF-8",
		`{"job": "a "}`:                       "ends with a space",
		`{"payload": 1}`:                      `needs a "job"`,
		`{"job": "", "children": []}`:         `needs a "job"`,
		`{"payload": 1, "children": []}`:      `with a "payload" needs a "job"`,
		`{"job": "a", "payload-base64": "!"}`: "illegal base64",
		`{"job": "a", "payload": 1, "payload-base64": ""}`:                                 "not both",
		`{"job": "a", "metadata": [{}]}`:                                                   "must be an object",
		`{"job": "a", "after": "b"}`:                                                       "a list of names",
		`{"job": "a", "after": [["b"]]}`:                                                   "a string or a number",
		`{"job": "a", "after": [` + strings.Repeat(`1,`, adapters.MaxDependencies) + `1]}`: "more than 1000000 names",
		`{"job": "a", "Job": "b"}`:                                                         "given twice",
		`{"job": "a", "chidren": []}`:                                                      `did you mean "children"`,
		`{"job": "a", "children": {}}`:                                                     "a list of tasks",
		`{"job": "a", "delay": 30}`:                                                        "delay: ",
		`{"job": "a", "priority": 1.5}`:                                                    "not a whole number",
		`{"job": "a", "at": "01/02/2027"}`:                                                 "ambiguous",
		`{"job": "a", "metadata": {"k": {}}}`:                                              "a string or a number",
		`{"job": "a", "delay": "1s", "at": "2027-01-02"}`:                                  "not both",
		`{"job": "a", "on-failed": {"job": "b", "x": "y"}}`:                                `unknown key "x"`,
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

func TestABinaryPayloadComesInBase64(t *testing.T) {
	got, err := push(strings.NewReader(`{"job": "a", "payload_base64": "AP8=", "metadata": []}`))
	if err != nil || !bytes.Equal(got[0].Payload, []byte{0, 255}) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

// expectRunnable fails the test unless every sibling gets its turn.
func expectRunnable(t *testing.T, siblings []adapters.Node) {
	finished := map[string]bool{}
	for left := slices.Clone(siblings); len(left) > 0; {
		next := slices.IndexFunc(left, func(n adapters.Node) bool {
			return !slices.ContainsFunc(n.After, func(name string) bool { return !finished[name] })
		})
		if next < 0 || finished[left[next].Name] {
			t.Fatalf("these children were accepted: %+v", siblings)
		}
		finished[left[next].Name] = left[next].Name != ""
		left = slices.Delete(left, next, next+1)
	}
}

// FuzzRead holds the parser to what encoding/json finds in the same line, and the push to graphs that can run.
func FuzzRead(f *testing.F) {
	for line := range strings.Lines(clean) {
		f.Add(line)
	}
	f.Add(`{"children": [{"job": "a", "name": "a", "after": ["b"]}, {"job": "b", "name": "b", "after": ["a"]}]}`)
	f.Fuzz(func(t *testing.T, line string) {
		got, err := push(strings.NewReader(line))
		var want map[string]json.RawMessage
		if err != nil || json.Unmarshal([]byte(line), &want) != nil || len(got) != 1 {
			return
		}
		if payload, ok := want["payload"]; ok && !bytes.Equal(got[0].Payload, payload) {
			t.Errorf("the payload is %s, want %s", got[0].Payload, payload)
		}
		if got[0].Plan != nil {
			expectRunnable(t, got[0].Plan.Children)
		}
		var job string
		if json.Unmarshal(want["job"], &job) == nil && got[0].Job != job {
			t.Errorf("the job is %q, want %q", got[0].Job, job)
		}
	})
}
