package taskfile

import (
	"bytes"
	"encoding/json"
	"errors"
)

// cursor walks JSON that is known to be valid. Unlike decoding level by level, it
// reads a deep tree once, and leaves a payload as it was written.
type cursor struct{ rest []byte }

// peek returns the first byte of the next value or closing bracket.
func (c *cursor) peek() byte {
	for {
		switch c.rest[0] {
		case ' ', '\t', '\r', '\n', ',', ':':
			c.rest = c.rest[1:]
		default:
			return c.rest[0]
		}
	}
}

// enter steps into an object or an array, if that is what comes next.
func (c *cursor) enter(bracket byte) bool {
	if c.peek() != bracket {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

// more tells whether the object or array goes on, and steps out of it if not.
func (c *cursor) more() bool { return !c.enter('}') && !c.enter(']') }

// raw returns the next value as it is written.
func (c *cursor) raw() []byte {
	var end int
	switch c.peek() {
	case '"', '{', '[':
		end = closed(c.rest)
	default:
		end = bytes.IndexAny(c.rest, ",]} \t\r\n")
	}
	value := c.rest[:end]
	c.rest = c.rest[end:]
	return value
}

// closed returns the length of the string, object or array that data starts with.
func closed(data []byte) int {
	depth, quoted := 0, false
	for i := 0; ; i++ {
		switch b := data[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
		if depth == 0 && !quoted {
			return i + 1
		}
	}
}

// text returns the next value: a string's content, or a number's own digits.
func (c *cursor) text() (text string, err error) {
	switch value := c.raw(); {
	case value[0] == '{' || value[0] == '[':
		return "", errors.New("it must be a string or a number")
	case value[0] != '"':
		return string(value), nil
	case bytes.IndexByte(value, '\\') < 0:
		return string(value[1 : len(value)-1]), nil
	default:
		err = json.Unmarshal(value, &text)
		return text, err
	}
}

// null steps over a null, if that is what comes next.
func (c *cursor) null() bool { return c.peek() == 'n' && c.raw() != nil }
