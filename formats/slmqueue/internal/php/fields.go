package php

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// field is a struct's field as encoding/json sees it, so that one payload type
// serves queues of any format.
type field struct {
	name    string
	index   []int
	tagged  bool
	options []string
}

func (f *field) has(option string) bool { return slices.Contains(f.options, option) }

// fieldCache holds the fields of the struct types that one call has met.
type fieldCache map[reflect.Type][]field

func (c fieldCache) of(t reflect.Type) []field {
	if _, ok := c[t]; !ok {
		all := collect(t, nil, nil)
		c[t] = slices.DeleteFunc(slices.Clone(all), func(f field) bool {
			return slices.ContainsFunc(all, f.yieldsTo)
		})
	}
	return c[t]
}

// yieldsTo tells whether another field takes the name, or makes it ambiguous.
func (f *field) yieldsTo(other field) bool {
	if other.name != f.name || slices.Equal(other.index, f.index) {
		return false
	}
	return len(other.index) < len(f.index) || len(other.index) == len(f.index) && (other.tagged || !f.tagged)
}

// collect lists a struct's fields, with those of the structs that it embeds.
func collect(t reflect.Type, index []int, within []reflect.Type) (fields []field) {
	if slices.Contains(within, t) {
		return nil
	}
	for i := range t.NumField() {
		f := t.Field(i)
		tag, inner, path := f.Tag.Get("json"), f.Type, append(slices.Clip(index), i)
		name, options, _ := strings.Cut(tag, ",")
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch embedded := f.Anonymous && inner.Kind() == reflect.Struct; {
		case tag == "-":
		case embedded && name == "":
			fields = append(fields, collect(inner, path, append(within, t))...)
		case embedded || f.IsExported():
			fields = append(fields, field{cmp.Or(name, f.Name), path, name != "", strings.Split(options, ",")})
		}
	}
	return fields
}

// named finds a key's field, by its exact name or else in any letter case.
func named(fields []field, key string) *field {
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == key })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, key) })
	}
	if i < 0 {
		return nil
	}
	return &fields[i]
}
