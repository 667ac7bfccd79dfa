package yamlconf

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ToJSON returns a document as JSON. Numbers keep their digits, and what JSON has
// no form for, such as a date, stays the text that it was written as.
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
	return json.Marshal(jsonValue(root))
}

func jsonValue(node *yaml.Node) any {
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		object := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			object[pair[0].Value] = jsonValue(pair[1])
		}
		return object
	case node.Kind == yaml.SequenceNode:
		list := []any{}
		for _, item := range node.Content {
			list = append(list, jsonValue(item))
		}
		return list
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(node.Value, "true")
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		return json.RawMessage(node.Value)
	}
	return node.Value
}
