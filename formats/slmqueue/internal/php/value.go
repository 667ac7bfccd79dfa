// Package php reads and writes the text of PHP's serialize(), and maps it to Go
// values and to JSON. It never runs or looks up a class: an object is its
// properties.
package php

import (
	"fmt"
	"strconv"
)

// MaxDepth is how deep arrays and objects may nest.
const MaxDepth = 512

var errTooDeep = fmt.Errorf("the value is nested more than %d deep, or contains itself", MaxDepth)

// value is nil, a bool, an int64, a float64, a string of bytes or an *array.
type value any

// array is a PHP array or object.
type array struct {
	class   string // empty for an array
	entries []entry
}

// entry has its key as text. PHP itself takes "5" and 5 for the same key.
type entry struct {
	key   string
	value value
}

func (a *array) add(key string, v value) { a.entries = append(a.entries, entry{key, v}) }

func (a *array) push(v value) { a.add(strconv.Itoa(len(a.entries)), v) }

func (a *array) get(key string) value {
	for _, e := range a.entries {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// isList tells whether it is an array with the keys 0, 1, 2 and so on, in order.
func (a *array) isList() bool {
	for i, e := range a.entries {
		if e.key != strconv.Itoa(i) {
			return false
		}
	}
	return a.class == ""
}

// isIndex tells whether PHP takes a key for an integer.
func isIndex(key string) bool {
	if key == "" || key[0] > '9' {
		return false
	}
	n, err := strconv.ParseInt(key, 10, 64)
	return err == nil && strconv.FormatInt(n, 10) == key
}

// describe names a value in an error.
func describe(v value) string {
	switch v := v.(type) {
	case string:
		return fmt.Sprintf("the string %.40q", v)
	case *array:
		if v.class != "" {
			return fmt.Sprintf("an object of class %.100q", v.class)
		}
		return "an array"
	}
	return fmt.Sprint(v)
}
