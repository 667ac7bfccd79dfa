// Package codec turns payloads into bytes and back: bytes stay as they are, and
// anything else travels as JSON.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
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
			return nil, json.Unmarshal(payload, &struct{}{}) // it says where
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
	// The encoder writes this escape for a bad byte, so only then is there a need to look.
	if !utf8.Valid(data) || bytes.Contains(data, []byte(`\ufffd`)) && hasBadString(reflect.ValueOf(payload), map[any]bool{}) {
		return nil, ErrNotUTF8
	}
	return data, nil
}

func hasBadString(v reflect.Value, seen map[any]bool) bool {
	switch v.Kind() {
	case reflect.String:
		return !utf8.ValidString(v.String())
	case reflect.Pointer:
		at := [2]any{v.Type(), v.Pointer()}
		if seen[at] {
			return false
		}
		seen[at] = true
		return hasBadString(v.Elem(), seen)
	case reflect.Interface:
		return hasBadString(v.Elem(), seen)
	case reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-" && hasBadString(v.Field(i), seen) {
				return true
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for key, element := range v.Seq2() {
			if hasBadString(key, seen) || hasBadString(element, seen) {
				return true
			}
		}
	}
	return false
}
