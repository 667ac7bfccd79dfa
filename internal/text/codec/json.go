// Package codec turns payloads into bytes and back: bytes stay as they are, and
// anything else travels as JSON, written and read by encoding/json.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// ErrNotUTF8 refuses a string that JSON would silently alter.
var ErrNotUTF8 = errors.New("a string in the payload is not valid UTF-8; use []byte for binary data")

// JSON is the [adapters.Codec] of a queue whose format has none.
type JSON struct{}

// Marshal implements [adapters.Codec]. No payload is no bytes.
func (JSON) Marshal(payload any) ([]byte, error) {
	switch payload := payload.(type) {
	case nil:
		return nil, nil
	case []byte:
		return payload, nil
	case json.RawMessage:
		if len(payload) > 0 && !json.Valid(payload) {
			return nil, syntaxError(payload)
		}
		if !utf8.Valid(payload) {
			return nil, ErrNotUTF8
		}
		return payload, nil
	}

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(payload); err != nil {
		return nil, err
	}
	data := bytes.TrimSuffix(out.Bytes(), []byte("\n"))
	if string(data) == "{}" {
		if err := CheckExported(payload); err != nil {
			return nil, err
		}
	}
	if lostBytes(payload, data) {
		return nil, ErrNotUTF8
	}
	return data, nil
}
