package php

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/text/codec"
)

// Marshal serializes a Go value as arrays, scalars and dates. It follows the
// tags and marshalers of encoding/json. A []byte becomes a string.
func Marshal(v any) ([]byte, error) {
	root, err := encoder{fieldCache{}}.encode(reflect.ValueOf(v), 0)
	if err != nil {
		return nil, err
	}
	if a, ok := root.(*array); ok && len(a.entries) == 0 {
		if err := codec.CheckExported(v); err != nil {
			return nil, err
		}
	}
	return serialize(nil, root), nil
}

type encoder struct{ fields fieldCache }

func (e encoder) encode(v reflect.Value, depth int) (value, error) {
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		if hops > MaxDepth {
			return nil, errTooDeep
		}
		v = v.Elem()
	}
	if !v.IsValid() {
		return nil, nil
	}
	if !v.CanInterface() {
		return e.encodeKind(v, depth)
	}
	self := v
	if v.CanAddr() {
		self = v.Addr() // it has all the methods
	}
	switch v.Type() {
	case reflect.TypeFor[time.Time]():
		return newDate(v.Interface().(time.Time))
	case reflect.TypeFor[json.Number]():
		return fromNumber(json.Number(v.String()))
	}
	switch self := self.Interface().(type) {
	case json.Marshaler:
		data, err := self.MarshalJSON()
		if err != nil {
			return nil, err
		}
		return fromJSON(data, depth)
	case encoding.TextMarshaler:
		text, err := self.MarshalText()
		return string(text), err
	}
	return e.encodeKind(v, depth)
}

func (e encoder) encodeKind(v reflect.Value, depth int) (value, error) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		return v.Bool(), nil
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint() && v.Uint() > math.MaxInt64:
		return nil, errIntegerRange
	case v.CanUint():
		return int64(v.Uint()), nil
	case v.CanFloat(): // by its digits, so that a float32's 0.1 stays 0.1
		return strconv.ParseFloat(strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits()), 64)
	case kind == reflect.String && !utf8.ValidString(v.String()):
		return nil, codec.ErrNotUTF8
	case kind == reflect.String:
		return v.String(), nil
	case (kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return nil, nil
	case isBytes(v.Type()):
		return string(v.Bytes()), nil
	case depth >= MaxDepth:
		return nil, errTooDeep
	case kind == reflect.Slice || kind == reflect.Array:
		return e.encodeList(v, depth+1)
	case kind == reflect.Map:
		return e.encodeMap(v, depth+1)
	case kind == reflect.Struct:
		return e.encodeStruct(v, depth+1)
	}
	return nil, fmt.Errorf("PHP has nothing like a %s", v.Type())
}

// isBytes leaves out slices of small enums, which have names of their own.
func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()
}

func (e encoder) encodeList(v reflect.Value, depth int) (value, error) {
	a := &array{}
	for i := range v.Len() {
		member, err := e.encode(v.Index(i), depth)
		if err != nil {
			return nil, err
		}
		a.push(member)
	}
	return a, nil
}

func (e encoder) encodeMap(v reflect.Value, depth int) (value, error) {
	a := &array{}
	for k, element := range v.Seq2() {
		key, err := e.encodeKey(k)
		if err != nil {
			return nil, err
		}
		member, err := e.encode(element, depth)
		if err != nil {
			return nil, err
		}
		a.add(key, member)
	}
	slices.SortFunc(a.entries, func(x, y entry) int { return strings.Compare(x.key, y.key) })
	return a, nil
}

func (e encoder) encodeKey(k reflect.Value) (string, error) {
	if marshaler, ok := k.Interface().(encoding.TextMarshaler); ok && k.Kind() != reflect.String {
		text, err := marshaler.MarshalText()
		return string(text), err
	}
	if k.Kind() != reflect.String && !k.CanInt() && !k.CanUint() {
		return "", fmt.Errorf("PHP's keys are strings and integers, not %s", k.Type())
	}
	key, err := e.encodeKind(k, 0)
	return fmt.Sprint(key), err
}

func (e encoder) encodeStruct(v reflect.Value, depth int) (value, error) {
	a := &array{}
	for _, f := range e.fields.of(v.Type()) {
		inner, err := v.FieldByIndexErr(f.index)
		if err != nil || f.omits(inner) { // the error is a nil embedded pointer
			continue
		}
		member, err := e.encode(inner, depth)
		if err != nil {
			return nil, err
		}
		switch member.(type) {
		case bool, int64, float64:
			if f.has("string") {
				member = fmt.Sprint(member)
			}
		}
		a.add(f.name, member)
	}
	return a, nil
}

func (f *field) omits(v reflect.Value) bool {
	if f.has("omitzero") && isZero(v) {
		return true
	}
	switch v.Kind() {
	case reflect.Struct:
		return false
	case reflect.Slice, reflect.Map, reflect.Array:
		return f.has("omitempty") && v.Len() == 0
	}
	return f.has("omitempty") && v.IsZero()
}

func isZero(v reflect.Value) bool {
	if v.IsZero() || !v.CanInterface() {
		return v.IsZero()
	}
	zeroer, ok := v.Interface().(interface{ IsZero() bool })
	return ok && zeroer.IsZero()
}
