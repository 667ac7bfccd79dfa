package taskfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadBody is [Read] for the body of a request, which may also be a single task that spans several lines.
func ReadBody(body []byte) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		body := toUTF8(body)
		text := bytes.TrimSpace(body)
		if !isOneTask(text) {
			Read(bytes.NewReader(body))(yield)
			return
		}
		first := lineAt(body, bytes.IndexByte(body, '{'))
		entry, err := parseEntry(text, first)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && bytes.Contains(text, []byte("\n")) {
			entry.Line = first - 1 + lineAt(text, int(syntax.Offset)-1)
			err = fmt.Errorf("%w; send one JSON object, or one on each line", syntax)
		}
		if err != nil {
			err = fmt.Errorf("line %d: %w", entry.Line, err)
		}
		yield(entry, err)
	}
}

// toUTF8 decodes a body as its byte order mark says, if it has one.
func toUTF8(body []byte) []byte {
	if len(body) == 0 || body[0] < utf8.RuneSelf {
		return body
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return body // the parser says what is wrong with it
	}
	return decoded
}

// isOneTask tells a single task from JSON lines. One with a mistake in it shows by the brace that
// stands alone on its first line.
func isOneTask(text []byte) bool {
	first, _, more := bytes.Cut(text, []byte("\n"))
	if !bytes.HasPrefix(first, []byte("{")) || len(text) > MaxLine {
		return false
	}
	return !more || len(bytes.TrimSpace(first)) == 1 || json.Valid(text)
}

// lineAt returns the number of the line that has the byte at an offset.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n"))
}
