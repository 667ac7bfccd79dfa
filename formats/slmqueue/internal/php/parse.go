package php

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxExpansion is how many bytes a value's references may stand for in all.
const MaxExpansion = 8 << 20

var (
	errCycle     = errors.New("the value contains itself")
	errExpansion = fmt.Errorf("the value's references stand for more than %d MiB", MaxExpansion>>20)
)

// parser keeps its first error, after which it has no input left.
type parser struct {
	rest []byte
	err  error
	left int // how much input there was at the error

	slots    []slot // what references point at, in order of appearance
	trusted  int    // if not zero, the numbers of later slots are unknown
	expanded int
}

// slot is a value with its measures after references are expanded.
type slot struct {
	value  value
	size   int // zero until the value has ended
	height int
}

func parse(data []byte) (value, error) {
	p := parser{rest: data}
	root := p.value(0)
	if len(bytes.TrimSpace(p.rest)) > 0 {
		p.fail(errors.New("there is more after the value"))
	}
	if p.err != nil {
		return nil, fmt.Errorf("serialized PHP, at byte %d: %w", len(data)-p.left, p.err)
	}
	return root.value, nil
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err, p.left, p.rest = err, len(p.rest), nil
	}
}

func (p *parser) value(depth int) slot {
	start := p.expanded - len(p.rest)
	kind := p.take(2)
	if string(kind) == "R:" {
		return p.reference(depth) // takes no number itself
	}
	number := len(p.slots)
	p.slots = append(p.slots, slot{})

	var s slot
	switch string(kind) {
	case "r:":
		s = p.reference(depth)
	case "a:":
		s = p.array("", depth)
	case "O:":
		s = p.array(p.class(), depth)
	case "C:":
		s.value = p.opaque()
	default:
		s.value = p.scalar(string(kind))
	}
	s.size = p.expanded - len(p.rest) - start
	p.slots[number] = s
	return s
}

func (p *parser) scalar(kind string) value {
	switch kind {
	case "N;":
		return nil
	case "b:":
		n := p.integer(';')
		if n != 0 && n != 1 {
			p.fail(errors.New("a boolean is 0 or 1"))
		}
		return n == 1
	case "i:":
		return p.integer(';')
	case "d:":
		f, err := strconv.ParseFloat(p.until(';'), 64) // reads INF and NAN too
		if err != nil {
			p.fail(errors.New("malformed float"))
		}
		return f
	case "s:":
		return p.quoted(";")
	case "E:":
		_, name, ok := strings.Cut(p.quoted(";"), ":")
		if !ok {
			p.fail(errors.New("an enum names no case"))
		}
		return name
	}
	p.fail(fmt.Errorf("no value starts with %q", kind))
	return nil
}

func (p *parser) array(class string, depth int) slot {
	if depth >= MaxDepth {
		p.fail(errTooDeep)
	}
	count := p.length()
	p.expect("{")
	a, height := &array{class: class}, 0
	for i := 0; i < count && p.err == nil; i++ {
		key := p.key()
		if class != "" && strings.HasPrefix(key, "\x00") {
			key = key[strings.LastIndexByte(key, 0)+1:] // protected or private
		}
		member := p.value(depth + 1)
		a.add(key, member.value)
		height = max(height, member.height)
	}
	p.expect("}")
	return slot{value: a, height: height + 1}
}

func (p *parser) key() string {
	switch string(p.take(2)) {
	case "i:":
		return strconv.FormatInt(p.integer(';'), 10)
	case "s:":
		return p.quoted(";")
	}
	p.fail(errors.New("a key is an integer or a string"))
	return ""
}

func (p *parser) class() string {
	class := p.quoted(":")
	if class == "" {
		p.fail(errors.New("an object has no class"))
	}
	return class
}

// opaque returns the bytes that a Serializable object wrote for itself. Any
// values among them have taken numbers, but only the class knows how many.
func (p *parser) opaque() string {
	if p.trusted == 0 {
		p.trusted = len(p.slots)
	}
	p.class()
	length := p.length()
	p.expect("{")
	data := p.take(length)
	p.expect("}")
	return string(data)
}

func (p *parser) reference(depth int) slot {
	number := p.integer(';')
	switch {
	case p.trusted > 0 && number > int64(p.trusted):
		p.fail(errors.New("a reference past a Serializable object cannot be followed: give that class a __serialize method"))
	case number < 1 || number > int64(len(p.slots)):
		p.fail(errors.New("a reference points at nothing"))
	case p.slots[number-1].size == 0:
		p.fail(errCycle)
	case depth+p.slots[number-1].height > MaxDepth:
		p.fail(errTooDeep)
	case p.expanded+p.slots[number-1].size > MaxExpansion:
		p.fail(errExpansion)
	default:
		p.expanded += p.slots[number-1].size
		return p.slots[number-1]
	}
	return slot{}
}

// quoted reads LENGTH:"bytes" and what must follow.
func (p *parser) quoted(then string) string {
	length := p.length()
	p.expect(`"`)
	text := p.take(length)
	p.expect(`"`)
	p.expect(then)
	return string(text)
}

// length reads a number of bytes or members, which the input must have room for.
func (p *parser) length() int {
	n := p.integer(':')
	if n < 0 || n > int64(len(p.rest)) {
		p.fail(errors.New("a length does not fit the text"))
		return 0
	}
	return int(n)
}

func (p *parser) integer(end byte) int64 {
	n, err := strconv.ParseInt(p.until(end), 10, 64)
	if err != nil {
		p.fail(errors.New("malformed integer"))
	}
	return n
}

func (p *parser) until(end byte) string {
	text := p.take(bytes.IndexByte(p.rest, end))
	p.take(1)
	return string(text)
}

func (p *parser) expect(text string) {
	rest, ok := bytes.CutPrefix(p.rest, []byte(text))
	if p.rest = rest; !ok {
		p.fail(fmt.Errorf("expected %q", text))
	}
}

func (p *parser) take(n int) (taken []byte) {
	if n < 0 || n > len(p.rest) {
		p.fail(errors.New("the text ends too soon"))
		return nil
	}
	taken, p.rest = p.rest[:n], p.rest[n:]
	return taken
}
