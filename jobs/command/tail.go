package command

import (
	"bytes"
	"io"
)

const maxTail = 4 << 10

// tail streams what it is given, and keeps the end.
type tail struct {
	stream io.Writer
	end    []byte
	cut    bool
}

func (t *tail) Write(data []byte) (int, error) {
	if t.stream != nil {
		_, _ = t.stream.Write(data) // a broken log is no failure of the program's
	}
	t.end = append(t.end, data...)
	if over := len(t.end) - maxTail; over > 0 {
		t.end, t.cut = append(t.end[:0], t.end[over:]...), true
	}
	return len(data), nil
}

// endLine keeps the next line of the log from joining the program's last.
func (t *tail) endLine() {
	if len(t.end) > 0 && !bytes.HasSuffix(t.end, []byte("\n")) {
		_, _ = t.Write([]byte("\n"))
	}
}

func (t *tail) String() string {
	text := string(bytes.TrimSpace(t.end))
	if t.cut {
		return "..." + text
	}
	return text
}
