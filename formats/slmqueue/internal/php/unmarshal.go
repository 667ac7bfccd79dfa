package php

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"
)

// Unmarshal reads serialized text into the value that target points to. It
// follows the tags and unmarshalers of encoding/json.
func Unmarshal(data []byte, target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot read into a %T, which points to nothing", target)
	}
	root, err := parse(data)
	if err != nil {
		return err
	}
	return decoder{fieldCache{}}.decode(root, pointer.Elem())
}

type decoder struct{ fields fieldCache }

func mismatch(v value, into reflect.Value) error {
	return fmt.Errorf("%s does not fit a %s", describe(v), into.Type())
}

// memberError names the innermost key on the way to a value that does not fit.
type memberError struct {
	key string
	error
}

func (e memberError) Error() string { return fmt.Sprintf("at key %.40q: %v", e.key, e.error) }

func (d decoder) decodeMember(e entry, into reflect.Value) error {
	err := d.decode(e.value, into)
	if _, named := errors.AsType[memberError](err); err == nil || named {
		return err
	}
	return memberError{e.key, err}
}

func (d decoder) decode(v value, into reflect.Value) (err error) {
	if into.Kind() == reflect.Pointer {
		if v == nil {
			return nil
		}
		if into, err = follow(into); err != nil {
			return err
		}
		return d.decode(v, into)
	}
	if !into.CanInterface() {
		return d.decodeKind(v, into)
	}
	self := into.Addr().Interface()
	if t, ok := self.(*time.Time); ok {
		if a, ok := v.(*array); ok && a.isDate() {
			*t, err = a.time()
			return err
		}
	}
	switch self := self.(type) {
	case *any:
		*self, err = natural(v)
		return err
	case json.Unmarshaler:
		data, err := toJSON(nil, v)
		if err != nil {
			return err
		}
		return self.UnmarshalJSON(data)
	case encoding.TextUnmarshaler:
		if text, ok := v.(string); ok {
			return self.UnmarshalText([]byte(text))
		}
	}
	return d.decodeKind(v, into)
}

// follow returns what a pointer points to, which it makes if need be.
func follow(pointer reflect.Value) (reflect.Value, error) {
	if pointer.IsNil() {
		if !pointer.CanSet() {
			return pointer, fmt.Errorf("cannot fill the unexported embedded %s", pointer.Type())
		}
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
	return pointer.Elem(), nil
}

func (d decoder) decodeKind(v value, into reflect.Value) error {
	a, ok := v.(*array)
	switch kind := into.Kind(); {
	case v == nil:
		return nil
	case !ok:
		if !setScalar(v, into) {
			return mismatch(v, into)
		}
		return nil
	case kind == reflect.Slice || kind == reflect.Array:
		return d.decodeList(a, into)
	case kind == reflect.Map:
		return d.decodeMap(a, into)
	case kind == reflect.Struct && (len(a.entries) == 0 || !a.isList()):
		return d.decodeStruct(a, into)
	}
	return mismatch(v, into)
}

// setScalar converts between scalars where nothing is lost, since PHP's
// databases and forms deliver numbers and booleans as strings.
func setScalar(v value, into reflect.Value) bool {
	text := fmt.Sprint(v)
	if f, ok := v.(float64); ok {
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	_, isBool := v.(bool)
	switch {
	case into.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(text)
		into.SetBool(b)
		return err == nil
	case isBool:
		return false
	case into.CanInt():
		n, err := strconv.ParseInt(text, 10, into.Type().Bits())
		into.SetInt(n)
		return err == nil
	case into.CanUint():
		n, err := strconv.ParseUint(text, 10, into.Type().Bits())
		into.SetUint(n)
		return err == nil
	case into.CanFloat():
		f, err := strconv.ParseFloat(text, into.Type().Bits())
		into.SetFloat(f)
		return err == nil
	case into.Kind() == reflect.String:
		into.SetString(text)
	case isBytes(into.Type()):
		into.SetBytes([]byte(text))
	default:
		return false
	}
	return true
}

// decodeList takes any integer keys, such as array_filter leaves, in PHP's order.
func (d decoder) decodeList(a *array, into reflect.Value) error {
	if into.Kind() == reflect.Slice {
		into.Set(reflect.MakeSlice(into.Type(), len(a.entries), len(a.entries)))
	}
	for i, e := range a.entries {
		if !isIndex(e.key) || i >= into.Len() {
			return fmt.Errorf("the key %.40q does not fit a %s", e.key, into.Type())
		}
		if err := d.decodeMember(e, into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) decodeMap(a *array, into reflect.Value) error {
	into.Set(reflect.MakeMapWithSize(into.Type(), len(a.entries)))
	for _, e := range a.entries {
		key, element := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
		if err := d.decode(e.key, key); err != nil {
			return err
		}
		if !key.Comparable() {
			return mismatch(e.key, key)
		}
		if err := d.decodeMember(e, element); err != nil {
			return err
		}
		into.SetMapIndex(key, element)
	}
	return nil
}

func (d decoder) decodeStruct(a *array, into reflect.Value) (err error) {
	fields := d.fields.of(into.Type())
	for _, e := range a.entries {
		f := named(fields, e.key)
		if f == nil {
			continue
		}
		inner := into
		for _, i := range f.index {
			if inner.Kind() == reflect.Pointer {
				if inner, err = follow(inner); err != nil {
					return err
				}
			}
			inner = inner.Field(i)
		}
		if err := d.decodeMember(e, inner); err != nil {
			return err
		}
	}
	return nil
}

// natural returns what goes into an interface. Numbers are json.Number there, as
// on a queue of slmq's own format.
func natural(v value) (any, error) {
	switch v := v.(type) {
	case int64:
		return json.Number(strconv.FormatInt(v, 10)), nil
	case float64:
		if number, finite := floatNumber(v); finite {
			return number, nil
		}
	case string:
		if !utf8.ValidString(v) {
			return []byte(v), nil
		}
	case *array:
		return v.natural()
	}
	return v, nil
}

func (a *array) natural() (_ any, err error) {
	if a.class != "" && a.isDate() {
		return a.time()
	}
	list := make([]any, len(a.entries))
	for i, e := range a.entries {
		if list[i], err = natural(e.value); err != nil {
			return nil, err
		}
	}
	if a.isList() {
		return list, nil
	}
	object := make(map[string]any, len(list))
	for i, e := range a.entries {
		object[e.key] = list[i]
	}
	return object, nil
}
