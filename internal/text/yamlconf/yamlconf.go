// Package yamlconf reads YAML into structs strictly, but as people write it.
//
// A key is found whatever its letter case and separators, and one that is unknown
// or repeated is an error with its line. Durations take any usual spelling, one
// value serves as a list of one, and ${VAR} is replaced from the environment.
//
// The tag `yaml:"name"` names a field, `yaml:",inline"` lifts the fields of a
// struct, and `yaml:"name,positive"` refuses zero and less.
package yamlconf

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/slmq/go-slmq/internal/text/parse"
)

// Decode reads a document into the value that target points to. With a nil
// lookup, ${VAR} stays as it is.
func Decode(data []byte, lookup func(name string) (string, bool), target any) error {
	stream := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return syntaxError(err, data)
		}
		if content := document.Content[0]; isNull(content) {
			continue
		} else if root != nil {
			return fmt.Errorf("line %d: a second document starts here; remove the --- before it", content.Line)
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil
	}
	budget := maxNodes
	root, err := flatten(root, lookup, &budget, 0)
	if err != nil {
		return err
	}
	return decode(root, reflect.ValueOf(target).Elem())
}

// Error is a problem at a line of the document.
type Error struct {
	Line int
	Key  string // the nearest one above the problem, if any
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Unwrap()) }

// Unwrap returns the problem without its line.
func (e *Error) Unwrap() error {
	if e.Key == "" {
		return e.Err
	}
	return fmt.Errorf("%s: %w", e.Key, e.Err)
}

func at(node *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Line: node.Line, Err: err}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func decode(node *yaml.Node, v reflect.Value) error {
	if isNull(node) {
		return nil
	}
	if own, ok := v.Addr().Interface().(yaml.Unmarshaler); ok {
		return at(node, own.UnmarshalYAML(node))
	}
	_, textual := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case textual:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(node, v.Elem())
	case kind == reflect.Slice:
		return decodeList(node, v)
	case kind == reflect.Map || kind == reflect.Struct:
		return decodeMapping(node, v)
	case kind == reflect.Interface:
		return at(node, node.Decode(v.Addr().Interface()))
	}
	if node.Kind != yaml.ScalarNode {
		return at(node, errors.New("expected a single value, not a list or keys"))
	}
	return at(node, Scalar(node.Value, v.Addr().Interface()))
}

// Scalar reads one value, as it would be read from a document.
func Scalar(text string, target any) (err error) {
	switch target := target.(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		*target, err = parse.Duration(text)
		return err
	case *bool:
		*target, err = parse.Bool(text)
		return err
	}
	switch v := reflect.ValueOf(target).Elem(); {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.CanInt() || v.CanUint():
		n, err := parse.Integer(text)
		if err != nil {
			return err
		}
		if v.CanInt() && v.OverflowInt(int64(n)) || v.CanUint() && (n < 0 || v.OverflowUint(uint64(n))) {
			return fmt.Errorf("the number %d is out of range", n)
		}
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
	case v.CanFloat():
		f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil {
			return fmt.Errorf("%.40q is not a number", text)
		}
		v.SetFloat(f)
	default:
		return fmt.Errorf("cannot read a setting into a %s", v.Type())
	}
	return nil
}

func decodeList(node *yaml.Node, v reflect.Value) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := decode(item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}
