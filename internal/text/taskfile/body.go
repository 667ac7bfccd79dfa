package taskfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// ReadBody is [Read] for the body of a request, which may also be a single task that spans several lines.
func ReadBody(body []byte) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		body := bytes.TrimPrefix(body, []byte("\ufeff"))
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

// isOneTask tells a single task from JSON lines. One with a mistake in it shows by the brace that
// stands alone on its first line.
func isOneTask(text []byte) bool {
	first, _, more := bytes.Cut(text, []byte("\n"))
	if !bytes.HasPrefix(first, []byte("{")) || len(text) > MaxLine || bytes.IndexByte(first, 0) >= 0 { // UTF-16 has zeros
		return false
	}
	return !more || len(bytes.TrimSpace(first)) == 1 || json.Valid(text)
}

// lineAt returns the number of the line that has the byte at an offset.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n"))
}
