package command

import (
	"bytes"
	"fmt"
	"io"
	"sync"
)

const maxTail = 4 << 10

// tail streams what it is given, and keeps the end.
type tail struct {
	stream io.Writer

	mu  sync.Mutex
	end []byte
	cut bool
}

func (t *tail) Write(data []byte) (int, error) {
	if t.stream != nil {
		_, _ = t.stream.Write(data) // a broken log is no failure of the program's
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = append(t.end, data...)
	if over := len(t.end) - maxTail; over > 0 {
		t.end, t.cut = append(t.end[:0], t.end[over:]...), true
	}
	return len(data), nil
}

// endLine keeps the next line of the log from joining the program's last.
func (t *tail) endLine() {
	t.mu.Lock()
	midLine := len(t.end) > 0 && !bytes.HasSuffix(t.end, []byte("\n"))
	t.mu.Unlock()
	if midLine {
		_, _ = t.Write([]byte("\n"))
	}
}

// forget drops what is kept, so that one task's error does not quote the output of another.
func (t *tail) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end, t.cut = t.end[:0], false
}

// explain adds what is kept to an error.
func (t *tail) explain(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(bytes.TrimSpace(t.end))
	if t.cut {
		text = "..." + text
	}
	if text == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, text)
}
