package envelope_test

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

var format envelope.Format

func drawMessage(t *rapid.T) adapters.Message {
	raw := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	text := rapid.OneOf(rapid.String(), raw, rapid.StringMatching(`[&=+% \r\n]*`))
	name := text.Filter(func(s string) bool { return s != "" })
	count := rapid.IntRange(0, math.MaxInt32)
	duration := rapid.Map(rapid.Int64Range(0, math.MaxInt64/1_000_000), func(n int64) time.Duration { return time.Duration(n) * time.Millisecond })
	return adapters.Message{
		ID:          text.Draw(t, "id"),
		Job:         name.Draw(t, "job"),
		Payload:     []byte(text.Draw(t, "payload")),
		Metadata:    rapid.MapOf(text, text).Draw(t, "metadata"),
		Delay:       duration.Draw(t, "delay"),
		Priority:    rapid.Int32().Draw(t, "priority"),
		Profile:     rapid.OneOf(rapid.Just(adapters.DefaultProfile), name).Draw(t, "profile"),
		Key:         text.Draw(t, "key"),
		Group:       text.Draw(t, "group"),
		Dedup:       text.Draw(t, "dedup"),
		MaxAttempts: count.Draw(t, "max attempts"),
		Timeout:     duration.Draw(t, "timeout"),
		Backoff:     duration.Draw(t, "backoff"),
		Awaited:     rapid.Bool().Draw(t, "awaited"),
		Tracked:     rapid.Bool().Draw(t, "tracked"),
		Sealed:      rapid.Bool().Draw(t, "sealed"),
		Follows:     text.Draw(t, "follows"),
		Blob:        text.Draw(t, "blob"),
		Tally:       adapters.Tally{Attempts: count.Draw(t, "attempts"), Lost: count.Draw(t, "lost"), Unknown: duration.Draw(t, "unknown")},
		Error:       text.Draw(t, "error"),
		Extra:       rapid.StringMatching(`(x-[a-z]+=[a-z+]*(&x-[a-z]+(=%26)?)*)?`).Draw(t, "extra"),
	}
}

// same compares messages, taking empty for nil.
func same(a, b adapters.Message) bool {
	for _, m := range []*adapters.Message{&a, &b} {
		if len(m.Payload) == 0 {
			m.Payload = nil
		}
		if len(m.Metadata) == 0 {
			m.Metadata = nil
		}
	}
	return reflect.DeepEqual(a, b)
}

func checkRoundTrip(t interface{ Fatalf(string, ...any) }, m adapters.Message) {
	for _, text := range []bool{false, true} {
		body, err := format.Encode(m, text)
		if err != nil || text && !envelope.IsText(body) {
			t.Fatalf("Encode(%+v, %v) = %q, %v", m, text, body, err)
		}
		if got, err := format.Decode(body); err != nil || !same(got, m) {
			t.Fatalf("Decode(%q) = %+v, %v, want %+v", body, got, err, m)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkRoundTrip(t, drawMessage(t)) })
}

// A field that is added to the message fails this test until it travels too.
func TestEveryFieldTravels(t *testing.T) {
	m := adapters.Message{Payload: []byte("x"), Metadata: map[string]string{"k": "v"}}
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		switch {
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		case v.Kind() == reflect.String:
			v.SetString("text")
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.CanInt():
			v.SetInt(int64(time.Second))
		}
	}
	fill(reflect.ValueOf(&m).Elem())
	checkRoundTrip(t, m)
}

func TestEncodesAsDocumented(t *testing.T) {
	m := adapters.Message{ID: "42", Job: "send-email", Profile: adapters.DefaultProfile, Metadata: map[string]string{"tenant": "acme"}}
	const header = "slmq/1 job=send-email&id=42&meta.tenant=acme"
	for _, test := range []struct {
		payload string
		text    bool
		want    string
	}{
		{"{\"to\":\"é\"}\r\n", true, header + "\n{\"to\":\"é\"}\r\n"},
		{"\x00\xff", false, header + "\n\x00\xff"},
		{"\x00\xff", true, header + "&encoding=base64\nAP8="},
	} {
		m.Payload = []byte(test.payload)
		if got, _ := format.Encode(m, test.text); string(got) != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestRoundsDurationsUp(t *testing.T) {
	body, _ := format.Encode(adapters.Message{Job: "j", Delay: time.Nanosecond, Timeout: time.Millisecond + 1}, false)
	m, err := format.Decode(body)
	if err != nil || m.Delay != time.Millisecond || m.Timeout != 2*time.Millisecond {
		t.Errorf("got %v, %v and %v, want 1ms and 2ms", m.Delay, m.Timeout, err)
	}
}

func TestTheLongestDurationCanBeRead(t *testing.T) {
	body, _ := format.Encode(adapters.Message{Job: "j", Timeout: math.MaxInt64}, false)
	if m, err := format.Decode(body); err != nil || math.MaxInt64-m.Timeout > time.Millisecond {
		t.Errorf("Decode(%q) gives a timeout of %v and %v", body, m.Timeout, err)
	}
}

func handWritten() map[string]adapters.Message {
	return map[string]adapters.Message{
		"slmq/1 job=a":                             {Job: "a"},
		"slmq/1 job=a\r\n{}\r\n":                   {Job: "a", Payload: []byte("{}\r\n")},
		"slmq/1 job=a\n\nslmq/1 job=b\n":           {Job: "a", Payload: []byte("\nslmq/1 job=b\n")},
		"slmq/1 new-key=1&&job=App%5CMail+x&\n[]":  {Job: `App\Mail x`, Payload: []byte("[]"), Extra: "new-key=1"},
		"slmq/1 job=a&new=\xff b\r\r\n":            {Job: "a", Extra: "new=%FF%20b%0D"},
		"slmq/1 encoding=base64&job=a\nAP8=\n":     {Job: "a", Payload: []byte{0, 255}},
		"slmq/1 job=a&meta.a%3Db=c=d&awaited=true": {Job: "a", Metadata: map[string]string{"a=b": "c=d"}, Awaited: true},
		"slmq/1 job=a&priority=-5&timeout=1500":    {Job: "a", Priority: -5, Timeout: 1500 * time.Millisecond},
	}
}

func TestReadsHandWrittenMessages(t *testing.T) {
	for body, want := range handWritten() {
		want.Profile = adapters.DefaultProfile
		if got, err := format.Decode([]byte(body)); err != nil || !same(got, want) {
			t.Errorf("Decode(%q) = %+v, %v, want %+v", body, got, err, want)
		}
	}
}

func TestNamesWhatIsWrong(t *testing.T) {
	for body, want := range map[string]string{
		"slmq/3 job=a\n{}":                                  "upgrade",
		"slmq/10 job=a":                                     `version "10"`,
		"slmq/" + strings.Repeat("9", 5000):                 "upgrade",
		"slmq/1 id=1\njob=a":                                "no job",
		"slmq/1 job=%zz":                                    `"job"`,
		"slmq/1 job=a&meta.%=1":                             `"meta.%"`,
		"slmq/1 job=a&priority=2147483648":                  `"priority"`,
		"slmq/1 job=a&attempts=-1":                          `"attempts"`,
		"slmq/1 job=a&delay=5s":                             `"delay"`,
		"slmq/1 job=a&delay=9223372036855":                  `"delay"`,
		"slmq/1 job=a&encoding=gzip":                        "base64",
		"slmq/1 job=a&encoding=base64\n{}":                  `"encoding"`,
		"slmq/1 job=a&tracked=" + strings.Repeat("x", 5000): `"tracked"`,
	} {
		_, err := format.Decode([]byte(body))
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 200 || errors.Is(err, envelope.ErrForeign) {
			t.Errorf("Decode(%.50q): got %.300v, want a short error that mentions %s", body, err, want)
		}
	}
	for _, body := range []string{"", `{"job":"a"}`, "slmq"} {
		if _, err := format.Decode([]byte(body)); !errors.Is(err, envelope.ErrForeign) {
			t.Errorf("Decode(%q): got %v, want ErrForeign", body, err)
		}
	}
}

func TestIsText(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "\t\r\n é😀\ufffd\x7f": true,
		"\x00": false, "\x1b": false, "\xff": false, "\ufffe": false, "\uffff": false, "\xed\xa0\x80": false,
	} {
		if got := envelope.IsText([]byte(text)); got != want {
			t.Errorf("IsText(%q) = %v", text, got)
		}
	}
}

// Whatever can be read can be written again, as a retry must, and the body is
// left as it was, as a burial needs.
func FuzzDecode(f *testing.F) {
	for body := range handWritten() {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, original string) {
		body := []byte(original)
		m, err := format.Decode(body)
		if string(body) != original {
			t.Fatalf("Decode changed the body to %q", body)
		}
		if err == nil {
			checkRoundTrip(t, m)
		}
	})
}
