package schedules

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// A store cannot list its records, so the names of its schedules are kept in order in a directory:
// a B+ tree of two levels. A leaf has a range of the names. The root has the start of each leaf's range,
// but for the first leaf, which starts at "". Both are lines of text, after a line with the version.
const (
	rootName   = "names"
	leafPrefix = "names:"
	maxLeaf    = 512

	directoryVersion = "1"
)

// node is the root or a leaf.
type node struct {
	name    string // of its record
	version int64
	lines   []string
}

func decodeNode(r adapters.Record) (node, error) {
	n := node{name: r.Name, version: r.Version}
	if r.Version == 0 {
		return n, nil
	}
	lines := strings.Split(string(r.Value), "\n")
	if lines[0] != directoryVersion {
		return n, errors.New("the list of stored schedules was written by a newer slmq; upgrade this one")
	}
	n.lines = lines[1:]
	return n, nil
}

// replace returns the write that gives the node other lines.
func (n node) replace(lines []string) adapters.Write {
	value := strings.Join(slices.Concat([]string{directoryVersion}, lines), "\n")
	return adapters.Write{Name: n.name, Expect: n.version, Value: []byte(value)}
}

// leaf is a leaf, with the root as it was at the same instant. Whatever narrows
// a leaf's range also writes the leaf, so a write to it needs no check of the root.
type leaf struct {
	node
	root     node
	position int // among the leaves
}

// findLeaf returns the leaf whose range has a name.
func findLeaf(ctx context.Context, store adapters.Store, name string) (leaf, error) {
	for start := ""; ; {
		keys := []adapters.Key{{Part: storedPart, Name: rootName}, {Part: storedPart, Name: leafPrefix + start}}
		records, _, err := store.Get(ctx, keys)
		if err != nil {
			return leaf{}, err
		}
		var l leaf
		if l.root, err = decodeNode(records[0]); err != nil {
			return l, err
		}
		position, isStart := slices.BinarySearch(l.root.lines, name)
		if isStart {
			position++
		}
		l.position = position
		if l.start() == start {
			l.node, err = decodeNode(records[1])
			return l, err
		}
		start = l.start()
	}
}

func (l leaf) start() string {
	if l.position == 0 {
		return ""
	}
	return l.root.lines[l.position-1]
}

// end returns the start of the next leaf, or "" if this is the last.
func (l leaf) end() string {
	if l.position == len(l.root.lines) {
		return ""
	}
	return l.root.lines[l.position]
}

func (l leaf) endsBefore(name string) bool { return l.end() != "" && l.end() <= name }

// add returns the writes that add names of the leaf's range. They split a leaf that gets too large.
func (l leaf) add(names []string) []adapters.Write {
	all := slices.Concat(l.lines, names)
	slices.Sort(all)
	all = slices.Compact(all)
	if len(all) <= maxLeaf {
		return []adapters.Write{l.replace(all)}
	}
	writes := []adapters.Write{l.replace(all[:maxLeaf/2])}
	var starts []string
	for part := range slices.Chunk(all[maxLeaf/2:], maxLeaf*3/4) {
		starts = append(starts, part[0])
		writes = append(writes, node{name: leafPrefix + part[0]}.replace(part))
	}
	return append(writes, l.root.replace(slices.Insert(slices.Clone(l.root.lines), l.position, starts...)))
}

// remove returns the writes that remove a name. The range of a leaf that gets empty goes to the one before.
func (l leaf) remove(name string) []adapters.Write {
	rest := slices.DeleteFunc(slices.Clone(l.lines), func(other string) bool { return other == name })
	if len(rest) > 0 || l.position == 0 {
		return []adapters.Write{l.replace(rest)}
	}
	starts := slices.Delete(slices.Clone(l.root.lines), l.position-1, l.position)
	return []adapters.Write{{Name: l.name, Expect: l.version, Delete: true}, l.root.replace(starts)}
}

// listNames returns the first n names in a store that a query selects.
func listNames(ctx context.Context, store adapters.Store, query Query, n int) (names []string, err error) {
	for from := max(query.Prefix, query.After); ; {
		l, err := findLeaf(ctx, store, from)
		if err != nil {
			return nil, err
		}
		for _, name := range l.lines {
			if name >= from && query.selects(name) {
				names = append(names, name)
			}
		}
		from = l.end()
		if len(names) >= n || from == "" || !strings.HasPrefix(from, query.Prefix) {
			return names[:min(len(names), n)], nil
		}
	}
}
