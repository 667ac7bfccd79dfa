package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"unicode/utf8"
)

// lostBytes tells whether encoding/json, in turning the payload into data, met a
// string that is not UTF-8. It does not report that: it writes U+FFFD instead. So
// only data with that character needs a look at the payload, which may well have
// had the character to begin with.
func lostBytes(payload any, data []byte) bool {
	return !utf8.Valid(data) || hasReplacement(data) && visited{}.hasBadString(reflect.ValueOf(payload))
}

// hasReplacement looks for both spellings of U+FFFD: the encoder writes the
// escape, and under GOEXPERIMENT=jsonv2 the character itself.
func hasReplacement(data []byte) bool {
	return bytes.Contains(data, []byte(`\ufffd`)) || bytes.Contains(data, []byte("\uFFFD"))
}

// visited holds the references that a walk has followed, so that a cycle ends it.
type visited map[reference]bool

type reference struct {
	to      reflect.Type
	address uintptr
	length  int // of a slice
}

// again records a pointer, map or slice, and tells whether it was there already.
func (seen visited) again(v reflect.Value) bool {
	var ref reference
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		ref = reference{v.Type(), v.Pointer(), 0}
	case reflect.Slice:
		ref = reference{v.Type(), v.Pointer(), v.Len()}
	default:
		return false
	}
	found := seen[ref]
	seen[ref] = true
	return found
}

// hasBadString walks the parts of a value that the encoder writes.
func (seen visited) hasBadString(v reflect.Value) bool {
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() || seen.again(v) {
		return false
	}
	switch own := withMethods(v).(type) {
	case json.Marshaler:
		// Such a method often calls the encoder on the value's fields in turn.
		data, _ := own.MarshalJSON() // the encoder has reported any error
		if !hasReplacement(data) {
			return false
		}
	case encoding.TextMarshaler:
		text, _ := own.MarshalText()
		return !utf8.Valid(text)
	}

	switch v.Kind() {
	case reflect.String:
		return !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return seen.hasBadString(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			written := (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-"
			if written && seen.hasBadString(value) {
				return true
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Kind() != reflect.Map && v.Type().Elem() == reflect.TypeFor[byte]() {
			return false
		}
		for key, element := range v.Seq2() {
			// A key that is a string is written as it is, whatever methods it has.
			badKey := key.Kind() == reflect.String && !utf8.ValidString(key.String()) || seen.hasBadString(key)
			if badKey || seen.hasBadString(element) {
				return true
			}
		}
	}
	return false
}

// withMethods returns a value with the methods that the encoder would find on it, or nil.
func withMethods(v reflect.Value) any {
	switch {
	case !v.CanInterface() || v.Kind() == reflect.Interface:
		return nil
	case v.CanAddr():
		return v.Addr().Interface()
	}
	return v.Interface()
}
