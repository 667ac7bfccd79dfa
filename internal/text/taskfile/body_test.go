package taskfile_test

import (
	"iter"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/text/taskfile"
)

// A body is read as a file with its bytes is, if that has no mistake. An error names a line that the body has.
func FuzzReadBody(f *testing.F) {
	for _, body := range []string{clean, "\ufeff\r\n{\"job\": \"a\"}\r\n", "{\n\"job\": \"a\"\n}", "{\n\"job\": \"a\",\n", "\xff\xfe{\x00"} {
		f.Add(body)
	}
	type line struct {
		number     int
		job, queue string
	}
	collect := func(entries iter.Seq2[taskfile.Entry, error]) (lines []line, failedAt int) {
		for entry, err := range entries {
			if err != nil {
				return lines, entry.Line
			}
			lines = append(lines, line{entry.Line, entry.Task.Job(), entry.Queue})
		}
		return lines, 0
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, failedAt := collect(taskfile.ReadBody([]byte(body)))
		if want, fileFailedAt := collect(taskfile.Read(strings.NewReader(body))); fileFailedAt == 0 {
			expect.Equal(t, "tasks", got, want)
			expect.Equal(t, "the line of the error", failedAt, 0)
		}
		if failedAt > strings.Count(body, "\n")+1 {
			t.Errorf("the error is at line %d", failedAt)
		}
	})
}
