package slmq

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxName     = 200
	maxMetadata = 64 << 10
	maxResult   = 64 << 10
)

type validator interface{ Validate() error }

// mayValidate tells whether a payload can have a Validate method. Most have none, and so need not be copied for [validate].
func mayValidate[P any](payload *P) bool {
	_, has := any(payload).(validator)
	kind := reflect.TypeFor[P]().Kind()
	return has || kind == reflect.Pointer || kind == reflect.Interface
}

// validate calls the payload's Validate method, whichever receiver it has.
func validate(payload any) error {
	if payload == nil {
		return nil
	}
	value := reflect.ValueOf(payload)
	v, ok := payload.(validator)
	if !ok && reflect.PointerTo(value.Type()).Implements(reflect.TypeFor[validator]()) {
		addressable := reflect.New(value.Type())
		addressable.Elem().Set(value)
		v, ok = addressable.Interface().(validator)
	}
	switch {
	case !ok:
		return nil
	case value.Kind() == reflect.Pointer && value.IsNil():
		return errors.New("invalid payload: there is none")
	}
	if err := v.Validate(); err != nil {
		return fmt.Errorf("invalid payload: %w", err)
	}
	return nil
}

// checkName checks the name of a job, a queue or a profile, or a key.
func checkName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s is empty", what)
	case len(name) > maxName:
		return fmt.Errorf("the %s has %d bytes; the limit is %d", what, len(name), maxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the %s %q is not UTF-8 text without control characters", what, name)
	}
	return nil
}

func checkMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		if size += len(key) + len(value); size > maxMetadata {
			return fmt.Errorf("the metadata is over the limit of %d bytes; put the data in the payload", maxMetadata)
		}
		if err := checkName("metadata key", key); err != nil {
			return err
		}
		if !utf8.ValidString(value) {
			return fmt.Errorf("the metadata under %q is not valid UTF-8; put binary data in a []byte of the payload", key)
		}
	}
	return nil
}
