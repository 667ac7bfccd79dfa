package codec_test

import (
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/text/codec"
)

func TestNumbersAndEmptyValuesSurviveAnInterface(t *testing.T) {
	const text = `{"a":9007199254740993,"b":-9223372036854775808,"c":18446744073709551615,"d":[],"e":{},"f":"<&>"}`
	var value map[string]any
	if err := (codec.JSON{}).Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	if again, err := (codec.JSON{}).Marshal(value); err != nil || string(again) != text {
		t.Errorf("got %s, %v", again, err)
	}
}

func TestAnEscapedReplacementCharacterIsNoBadByte(t *testing.T) {
	if _, err := (codec.JSON{}).Marshal(map[string]any{"raw": json.RawMessage(`"\ufffd"`), "bytes": []byte{0xff}}); err != nil {
		t.Error(err)
	}
}

type secret struct{ id int }

type selfWriting struct{ id int }

func (selfWriting) MarshalJSON() ([]byte, error) { return []byte("{}"), nil }

func TestAStructThatWouldArriveEmptyIsRefused(t *testing.T) {
	type wrapped struct{ secret }
	for _, payload := range []any{secret{7}, &secret{7}, wrapped{secret{7}}, errors.New("no")} {
		if data, err := (codec.JSON{}).Marshal(payload); err == nil || !strings.Contains(err.Error(), "no exported field") {
			t.Errorf("%T: got %s, %v", payload, data, err)
		}
	}
	type optional struct {
		Name string `json:",omitempty"`
		secret
	}
	for _, payload := range []any{struct{}{}, secret{}, map[string]int{}, selfWriting{7}, optional{secret: secret{7}}} {
		if data, err := (codec.JSON{}).Marshal(payload); err != nil || string(data) != "{}" {
			t.Errorf("%T: got %s, %v", payload, data, err)
		}
	}
}

// A string comes back as it was, or is refused.
func FuzzStrings(f *testing.F) {
	for _, seed := range []string{"", "\xff", `\ufffd`, "\uFFFD", "\uFFFF\r\n🚀", "a\xc3"} {
		f.Add(seed)
	}
	type nested struct{ Items []map[string]*string }
	f.Fuzz(func(t *testing.T, text string) {
		data, err := codec.JSON{}.Marshal(nested{[]map[string]*string{{"key": &text}}})
		if !utf8.ValidString(text) {
			if _, keyErr := (codec.JSON{}).Marshal(map[string]int{text: 1}); !errors.Is(err, codec.ErrNotUTF8) || !errors.Is(keyErr, codec.ErrNotUTF8) {
				t.Fatalf("got %v and %v", err, keyErr)
			}
			return
		}
		var back nested
		if err := errors.Join(err, codec.JSON{}.Unmarshal(data, &back)); err != nil || *back.Items[0]["key"] != text {
			t.Fatalf("got %s, %v", data, err)
		}
	})
}

type Embedded struct{ Inner uint8 }

type everything struct {
	*Embedded
	Int      int64 `json:"int,omitzero"`
	Quoted   int   `json:",string"`
	Float    float32
	Text     *string
	Bytes    []byte
	Pair     [2]int
	Time     time.Time
	Duration time.Duration
	Address  netip.Addr
	Number   json.Number
	Raw      json.RawMessage
	Any      any
	ByNumber map[int][]everything
}

func FuzzReadingAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add(`{"INNER":255,"int":-9223372036854775808,"quoted":"7","Float":1.5e3,"Text":"\ud83d\ude80\ud800","Bytes":"AP8=","Pair":[1,2,3],"other":[{}]}`)
	f.Add(`{"Time":"2027-01-02T03:04:05.6+01:00","Duration":5,"Address":"::1","Number":1e400,"Raw":{ "a" : 1 },"Any":[1.0,{"b":null}],"ByNumber":{"-1":[{"Number":"2"},null]}}`)
	for _, seed := range []string{`{"Inner":256}`, `{"int":1.0}`, `{"int":1,"int":null}`, `null`, `{} x`, `{"Number":"x"}`, `[]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want everything
		err := codec.JSON{}.Unmarshal([]byte(text), &got)
		standard := json.NewDecoder(strings.NewReader(text))
		standard.UseNumber()
		valid := text == "" || json.Valid([]byte(text)) && standard.Decode(&want) == nil
		if valid != (err == nil) || valid && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v\nwant %+v, valid %v", got, err, want, valid)
		}
	})
}
