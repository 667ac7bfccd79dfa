package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// output is where results go: as text for people, or as JSON. A failed write
// shows again at the next Flush.
type output struct {
	*bufio.Writer
	json     bool
	terminal bool
}

// result prints one line: the object, or the text.
func (o *output) result(object any, text string) error {
	if o.json {
		return o.object(object)
	}
	_, err := fmt.Fprintln(o, plain(text))
	return err
}

func (o *output) object(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes only the oldest of the characters that a terminal obeys.
	for _, r := range strings.TrimSuffix(line.String(), "\n") {
		if obeyed(r) {
			fmt.Fprintf(o, `\u%04x`, r)
		} else {
			_, _ = o.WriteRune(r)
		}
	}
	return o.WriteByte('\n')
}

// plain writes out whatever a terminal would obey rather than show.
func plain(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, obeyed) {
		return text
	}
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		shown := text[:size]
		if obeyed(r) || !utf8.ValidString(shown) {
			shown = strings.Trim(strconv.QuoteToASCII(shown), `"`)
		}
		out.WriteString(shown)
		text = text[size:]
	}
	return out.String()
}

func obeyed(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// plainLines is plain for text that may have several lines.
func plainLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = plain(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

// count returns a number with its noun, such as "1 task" or "2,000 tasks".
func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// moment writes a time as --at reads it.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}
