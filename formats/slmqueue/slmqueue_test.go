package slmqueue_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/adapters/rewrite"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func read(t expect.T, body []byte, payload any) adapters.Message {
	t.Helper()
	m, err := slmqueue.Format{}.Decode(body)
	expect.NoError(t, err)
	expect.NoError(t, slmqueue.Format{}.Unmarshal(m.Payload, payload))
	return m
}

// sample is a body that SlmQueue 3.3.0 wrote, with the value that it stands for.
type sample struct {
	Case, Body, Job, Note string
	Content               json.RawMessage
	Metadata              map[string]any
}

func samples(t testing.TB) map[string]sample {
	t.Helper()
	data, err := os.ReadFile("testdata/messages.jsonl")
	expect.NoError(t, err)
	all := map[string]sample{}
	for line := range bytes.Lines(data) {
		var s sample
		expect.NoError(t, json.Unmarshal(line, &s))
		all[s.Case] = s
	}
	if len(all) != 45 {
		t.Fatalf("%d samples", len(all))
	}
	return all
}

// tokens spells out JSON with its order, and with floats apart from integers.
func tokens(data []byte) (all []any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if number, ok := token.(json.Number); ok {
			token = form(number)
		}
		all = append(all, token)
	}
	return all
}

func TestReadsEverySample(t *testing.T) {
	for name, s := range samples(t) {
		var got json.RawMessage
		if m := read(t, []byte(s.Body), &got); m.Job != s.Job || m.ID != "" || !reflect.DeepEqual(tokens(got), tokens(s.Content)) {
			t.Errorf("%s: got %+v with %s, want %s", name, m, got, s.Content)
		}
		if want, ok := strings.CutPrefix(s.Note, "instant "); ok {
			var dated struct{ At time.Time }
			read(t, []byte(s.Body), &dated)
			if got := dated.At.Format("2006-01-02T15:04:05.000000-07:00"); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestReadsSamplesIntoStructs(t *testing.T) {
	type contact struct {
		Name, Email string
		ID          int
	}
	type payload struct {
		Customer   contact
		ReplyTo    *contact `json:"reply_to"`
		Again      string
		Attachment []byte
		IDs        []int
	}
	all := samples(t)
	for name, want := range map[string]payload{
		"object-visibility": {Customer: contact{"Ann", "ann@example.com", 7}},
		"same-object-twice": {ReplyTo: &contact{Email: "sam@example.com"}},
		"enum":              {Again: "Paid"},
		"binary-attachment": {Attachment: []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\xff\xfe\xfb")},
		"list-after-filter": {IDs: []int{7, 9, 11}},
		"empty-array":       {},
	} {
		var got payload
		if read(t, []byte(all[name].Body), &got); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

type wire struct {
	Content  string
	Metadata map[string]any
}

func TestACopyKeepsWhatPHPWrote(t *testing.T) {
	writer := rewrite.Writer{Format: slmqueue.Format{}, Limit: 65535}
	settle := adapters.Settle{Delivery: &adapters.Delivery{Message: adapters.Message{ID: "7"}}, Tally: adapters.Tally{Attempts: 2}, Error: "down\xff"}
	for name, s := range samples(t) {
		body, err := writer.Settle([]byte(s.Body), settle)
		expect.NoError(t, err)
		if m := read(t, body, new(any)); m.ID != "7" || m.Tally != settle.Tally || m.Error != settle.Error {
			t.Errorf("%s: got %+v", name, m)
		}
		body, err = writer.Retry(body)
		expect.NoError(t, err)

		var got, want wire
		expect.NoError(t, errors.Join(json.Unmarshal(body, &got), json.Unmarshal([]byte(s.Body), &want)))
		delete(got.Metadata, "__slmq__")
		maps.DeleteFunc(want.Metadata, func(key string, _ any) bool { return key == "__id__" || key == "receiptHandle" || key == "md5" })
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s, want %s", name, body, s.Body)
		}
	}
}

func TestAJobThatPHPPushesAgainIsANewTask(t *testing.T) {
	m := read(t, []byte(`{"content":"N;","metadata":{"__name__":"a","__slmq__":"slmq/1 job=a&id=7&attempts=3","__id__":12,"md5":"the application's"}}`), new(any))
	if m.ID != "" || m.Tally.Attempts != 0 || !maps.Equal(m.Metadata, map[string]string{"md5": "the application's"}) {
		t.Errorf("got %+v", m)
	}
}

func TestRefusesWhatPHPCouldNotRead(t *testing.T) {
	for _, m := range []adapters.Message{
		{Job: "a", Payload: []byte("s:1:\"\xff\";")},
		{Job: "a", Blob: "elsewhere"},
		{Job: "a", Metadata: map[string]string{"__name__": "b"}},
	} {
		if _, err := (slmqueue.Format{}).Encode(m, false); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%+v: got the error %v", m, err)
		}
	}
}

func TestRefusesOtherBodies(t *testing.T) {
	for _, body := range []string{``, `null`, `{"content":"N;"}`, `{"content":"N;","metadata":[]}`, `{"content":{},"metadata":{"__name__":"a"}}`,
		`{"metadata":{"__name__":"a"}}`, "{\"content\":\"\xff\",\"metadata\":{\"__name__\":\"a\"}}",
		`{"content":"N;","metadata":{"__name__":"a","__slmq__":"slmq/3 job=a"}}`} {
		if m, err := (slmqueue.Format{}).Decode([]byte(body)); err == nil {
			t.Errorf("%q became %+v", body, m)
		}
	}
}

func FuzzDecode(f *testing.F) {
	all := samples(f)
	for _, name := range []string{"binary-null-content", "name-from-class-extra-metadata", "metadata-stale-transport-keys", "enum"} {
		f.Add([]byte(all[name].Body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var format slmqueue.Format
		m, err := format.Decode(body)
		if err != nil || len(m.Payload) == 0 {
			return
		}
		body, err = format.Encode(m, true)
		expect.NoError(t, err)
		again, err := format.Decode(body)
		if err != nil || again.Job != m.Job || !bytes.Equal(again.Payload, m.Payload) || !envelope.IsText(body) {
			t.Fatalf("%+v became %+v, %v", m, again, err)
		}
	})
}
