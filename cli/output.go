package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// output is where results go: as text for people, or as JSON.
type output struct {
	*bufio.Writer
	json    bool
	encoder *json.Encoder
}

func newOutput(file io.Writer) *output {
	out := &output{Writer: bufio.NewWriter(file)}
	out.encoder = json.NewEncoder(out)
	out.encoder.SetEscapeHTML(false)
	return out
}

// result prints one line: the object, or the text.
func (o *output) result(object any, text string) error {
	if o.json {
		return o.encoder.Encode(object)
	}
	_, err := fmt.Fprintln(o, plain(text))
	return err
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
