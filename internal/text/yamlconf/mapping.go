package yamlconf

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slmq/go-slmq/internal/text/parse"
)

func decodeMapping(node *yaml.Node, v reflect.Value) error {
	if node.Kind != yaml.MappingNode {
		return at(node, errors.New(`expected lines of the form "key: value"`))
	}
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		name, set := key.Value, setEntry
		if v.Kind() == reflect.Struct {
			name, set = parse.Key(name), setField
		}
		if first, again := lines[name]; again {
			return at(key, fmt.Errorf("%.200q is already set on line %d", key.Value, first))
		}
		lines[name] = key.Line
		if err := set(v, key, value); err != nil {
			return err
		}
	}
	return nil
}

func setEntry(v reflect.Value, key, value *yaml.Node) error {
	name, entry := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	if err := cmp.Or(decode(key, name), decode(value, entry)); err != nil {
		return under(key, err)
	}
	v.SetMapIndex(name, entry)
	return nil
}

func setField(v reflect.Value, key, value *yaml.Node) error {
	var names []string
	for _, f := range fields(v) {
		if parse.Key(f.name) != parse.Key(key.Value) {
			names = append(names, f.name)
			continue
		}
		err := decode(value, f.value)
		if err == nil && f.positive && !isNull(value) && f.value.Int() <= 0 {
			err = at(value, errors.New("must be more than 0"))
		}
		return under(key, err)
	}
	return at(key, parse.Unknown("key", key.Value, slices.Compact(slices.Sorted(slices.Values(names)))))
}

// under names the key of an error that has none yet.
func under(key *yaml.Node, err error) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Key == "" {
		e.Key = key.Value
	}
	return err
}

type field struct {
	name     string
	value    reflect.Value
	positive bool
}

// fields lists a struct's own fields before those that it inlines, which they hide.
func fields(v reflect.Value) []field {
	var own, inlined []field
	for i := range v.NumField() {
		f := v.Type().Field(i)
		name, flag, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case !f.IsExported() || name == "-":
		case flag == "inline":
			inlined = append(inlined, fields(v.Field(i))...)
		default:
			own = append(own, field{cmp.Or(name, strings.ToLower(f.Name)), v.Field(i), flag == "positive"})
		}
	}
	return append(own, inlined...)
}
