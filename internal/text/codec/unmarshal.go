package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"sync"
)

// Unmarshal implements [adapters.Codec]. A number that goes into an interface
// becomes a json.Number, which keeps all its digits.
func (JSON) Unmarshal(data []byte, payload any) error {
	if raw, ok := payload.(*[]byte); ok {
		*raw = bytes.Clone(data) // the job may change it, and a retry needs the original
		return nil
	}
	if len(data) == 0 {
		return nil
	}
	if !holdsInterface(reflect.TypeOf(payload)) {
		return json.Unmarshal(data, payload) // unlike a decoder, it does not copy its input
	}

	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(payload)
	cutOff := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	trailing := err == nil && len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")) > 0
	if (cutOff || trailing) && !json.Valid(data) {
		return syntaxError(data) // a decoder takes both for the end of one value in a stream
	}
	return err
}

// syntaxError says where data is not JSON.
func syntaxError(data []byte) error { return json.Unmarshal(data, new(json.RawMessage)) }

var interfaceHolders sync.Map // reflect.Type to bool

// holdsInterface tells whether a value of the type can have an interface anywhere in it.
func holdsInterface(t reflect.Type) bool {
	holds, known := interfaceHolders.Load(t)
	if !known {
		holds = t != nil && reachesInterface(t, map[reflect.Type]bool{})
		interfaceHolders.Store(t, holds)
	}
	return holds.(bool)
}

func reachesInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reachesInterface(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if reachesInterface(field.Type, seen) {
				return true
			}
		}
	}
	return false
}
