package codec_test

import (
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/codec"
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
