package yamlconf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slmq/go-slmq/internal/text/parse"
)

// ToJSON returns a document as JSON. Numbers keep their digits. A date stays the
// text that it was written as, and so does a number with a leading zero.
func ToJSON(data []byte) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	budget := maxNodes
	root, err := flatten(document.Content[0], nil, &budget, 0)
	if err != nil {
		return nil, err
	}
	value, err := jsonValue(root)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func jsonValue(node *yaml.Node) (any, error) {
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		return jsonObject(node.Content)
	case node.Kind == yaml.SequenceNode:
		return jsonArray(node.Content)
	case tag == "!!null":
		return nil, nil
	case tag == "!!bool":
		return parse.Bool(node.Value)
	case (tag == "!!int" || tag == "!!float") && !leadingZero.MatchString(node.Value):
		return jsonNumber(node.Value)
	}
	return node.Value, nil
}

func jsonObject(pairs []*yaml.Node) (object map[string]any, err error) {
	object = map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0], pair[1]
		if key.Kind != yaml.ScalarNode {
			return nil, errors.New("a key must be a single value; put text with braces or brackets in quotes")
		}
		if _, again := object[key.Value]; again {
			return nil, fmt.Errorf("the key %.200q is given twice", key.Value)
		}
		if object[key.Value], err = jsonValue(value); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func jsonArray(items []*yaml.Node) (array []any, err error) {
	array = make([]any, len(items))
	for i, item := range items {
		if array[i], err = jsonValue(item); err != nil {
			return nil, err
		}
	}
	return array, nil
}

var (
	// YAML 1.1 reads 010 as 8, and YAML 1.2 as 10. Its writer usually means a code, such as a postal one.
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]`)

	decimal = regexp.MustCompile(`^(-?)(\d*)(\.\d*)?([eE][-+]?\d+)?$`)
)

// jsonNumber respells a number, such as +5, .5, 1_000 or 0x1F, without rounding it.
func jsonNumber(text string) (json.Number, error) {
	plain := strings.TrimPrefix(strings.ReplaceAll(text, "_", ""), "+")
	if integer, ok := new(big.Int).SetString(plain, 0); ok {
		return json.Number(integer.String()), nil
	}
	parts := decimal.FindStringSubmatch(plain)
	if parts == nil || strings.Trim(parts[2]+parts[3], ".") == "" {
		return "", fmt.Errorf("%.40q is no number that JSON can hold; put it in quotes to send it as text", text)
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	if fraction == "." {
		fraction = ".0"
	}
	return json.Number(sign + cmp.Or(whole, "0") + fraction + exponent), nil
}
