package yamlconf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Anchors can make a small file stand for a huge or endless one.
const (
	maxNodes = 500_000
	maxDepth = 100
)

// flatten copies a node with its anchors, merges and variables worked in.
func flatten(node *yaml.Node, lookup func(string) (string, bool), budget *int, depth int) (*yaml.Node, error) {
	if *budget--; *budget < 0 || depth > maxDepth {
		return nil, at(node, errors.New("the document is too large or too deep, with its anchors written out"))
	}
	if node.Kind == yaml.AliasNode {
		return flatten(node.Alias, lookup, budget, depth+1)
	}
	flat := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line}
	for _, child := range node.Content {
		child, err := flatten(child, lookup, budget, depth+1)
		if err != nil {
			return nil, err
		}
		flat.Content = append(flat.Content, child)
	}
	if flat.Kind == yaml.MappingNode {
		flat.Content = merge(flat.Content)
	}
	if lookup == nil || !strings.Contains(flat.Value, "${") {
		return flat, nil
	}
	var err error
	if flat.Value, err = expand(flat.Value, lookup); flat.Style == 0 {
		flat.Tag = "" // unquoted, it is whatever it now looks like
	}
	return flat, at(node, err)
}

// merge replaces each "<<" by those of its keys that the mapping does not have.
func merge(pairs []*yaml.Node) []*yaml.Node {
	var own, inherited []*yaml.Node
	has := map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Tag == "!!merge" && value.Kind == yaml.MappingNode:
			inherited = append(inherited, value)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			inherited = append(inherited, value.Content...)
		default:
			own, has[key.Value] = append(own, key, value), true
		}
	}
	for _, mapping := range inherited {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if len(pair) == 2 && !has[pair[0].Value] {
				own, has[pair[0].Value] = append(own, pair...), true
			}
		}
	}
	return own
}

var variable = regexp.MustCompile(`\$?\$\{(\w+)(:-[^}]*)?\}`)

func expand(text string, lookup func(string) (string, bool)) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		parts := variable.FindStringSubmatch(match)
		value, set := lookup(parts[1])
		if fallback, has := strings.CutPrefix(parts[2], ":-"); has && value == "" {
			return fallback
		}
		if !set || value == "" {
			err = fmt.Errorf("the variable %s is empty or not set; set it, give a default as ${%[1]s:-value}, or write $${%[1]s} for the text itself", parts[1])
		}
		return value
	})
	return expanded, err
}
