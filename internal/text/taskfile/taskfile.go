// Package taskfile reads tasks as people write them: files with a JSON object a
// line, and the options that those share with the flags of a push.
package taskfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/slmq/go-slmq/slmq"
)

// MaxLine is the length of the longest line, in bytes.
const MaxLine = 64 << 20

// Entry is the task of one line.
type Entry struct {
	Task  slmq.Task
	Queue string // empty unless the line names one
	Line  int
	Size  int // of the line, in bytes

	// Queues has every queue that the line names, for its descendants too.
	Queues []string
}

// Read yields the tasks of a file, and ends after an error. It holds one line at
// a time.
func Read(file io.Reader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		lines := lineReader{in: bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))}
		for number := 1; !lines.ended; number++ {
			line, err := lines.next()
			if err == nil && len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			entry := Entry{Line: number}
			if err == nil {
				entry, err = parseEntry(line, number)
			}
			if err != nil {
				yield(entry, fmt.Errorf("line %d: %w", number, err))
				return
			}
			if !yield(entry, nil) {
				return
			}
		}
	}
}

func parseEntry(line []byte, number int) (Entry, error) {
	var p parser
	task, queue, err := p.parse(line)
	return Entry{Task: task, Queue: queue, Queues: p.queues, Line: number, Size: len(line)}, err
}

// lineReader looks at each byte once, where a bufio.Scanner would search a long
// line from its start after every read.
type lineReader struct {
	in    *bufio.Reader
	line  []byte
	ended bool
}

func (r *lineReader) next() ([]byte, error) {
	r.line = r.line[:0]
	for {
		part, err := r.in.ReadSlice('\n')
		if len(r.line)+len(bytes.TrimRight(part, "\r\n")) > MaxLine {
			return nil, fmt.Errorf("it is over the limit of %d MiB; push a large payload from a file of its own", MaxLine>>20)
		}
		r.line = append(r.line, part...)
		if r.ended = errors.Is(err, io.EOF); r.ended {
			return r.line, nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return r.line, err
		}
	}
}
