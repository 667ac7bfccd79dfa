package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxSummary = 240      // bytes
	maxError   = 16 << 10 // bytes that are read; a worker stores fewer
)

// Summary returns the one line of an error that says what went wrong, for a list or a heading: the exception of a
// stack trace, the fields of a JSON body, the text of an HTML page, or the line of a command's output that reports
// the error. It has at most 240 bytes, and no control characters.
//
//	exit status 1: KeyError: 'email'
//	HTTP 422 Unprocessable Entity: error: invalid_address, field: zip
func Summary(message string) string {
	ancestor, own := cutAncestor(message)
	return shorten(oneLine(ancestor+essence(own)), " … ")
}

var ancestorPrefix = regexp.MustCompile(`^descendant \S+ failed: `)

// cutAncestor splits the error of a task that failed through a descendant into the words that say so, and the
// descendant's own error.
func cutAncestor(message string) (prefix, own string) {
	prefix = ancestorPrefix.FindString(message)
	return prefix, message[len(prefix):]
}

// commandPrefix is what a command job puts before the end of the program's standard error.
var commandPrefix = regexp.MustCompile(`^(?:exit status \d+|signal: [^:\n]+): `)

// essence returns the part of an error that tells it from others, on one line of any length.
func essence(message string) string {
	message = strings.TrimSpace(message[:min(len(message), maxError)])
	prefix := commandPrefix.FindString(message)
	text := message[len(prefix):]
	if strings.Contains(text, "\n") && !hasBody(text) {
		text = mainLine(strings.Split(text, "\n"), prefix != "")
	}
	return oneLine(prefix + flattenBody(text))
}

// bodyStart matches the start of a JSON, HTML or XML document.
var bodyStart = regexp.MustCompile(`^(?:\{\s*"|\[\s*[{"]|<[!?]\w|<(?i:html|error)\w*[ >])`)

// findBody looks for a document that begins a text or follows a colon.
func findBody(text string) (start int, found bool) {
	for i := range len(text) {
		if text[i] != '{' && text[i] != '[' && text[i] != '<' {
			continue
		}
		before := strings.TrimRightFunc(text[:i], unicode.IsSpace)
		if (i == 0 || len(before) < i && strings.HasSuffix(before, ":")) && bodyStart.MatchString(text[i:]) {
			return i, true
		}
	}
	return 0, false
}

// hasBody tells whether a text of several lines is a document, after at most a line of introduction.
// Lines of JSON, as a structured log has, are no document.
func hasBody(text string) bool {
	start, found := findBody(text)
	if !found || strings.Contains(strings.TrimSpace(text[:start]), "\n") {
		return false
	}
	first, _, _ := strings.Cut(text[start:], "\n")
	return !json.Valid([]byte(first))
}

var markup = regexp.MustCompile(`(?is)<(?:style|script)\b.*?(?:</(?:style|script)>|$)|<[^>]*(?:>|$)`)

// flattenBody replaces the document in a text, if there is one, with what it says.
func flattenBody(text string) string {
	start, found := findBody(text)
	switch {
	case !found:
		return text
	case text[start] == '<':
		return text[:start] + markup.ReplaceAllString(text[start:], " ")
	}
	return text[:start] + flattenJSON(text[start:])
}

var (
	// tellingKey matches the fields that come first, and incidentalKey those that differ from one call to the next.
	tellingKey    = regexp.MustCompile(`(?i)err|exception|message|msg|code|type|title|detail|reason|description`)
	incidentalKey = regexp.MustCompile(`(?:^|[_.-])(?i:u?u?id|at|ts|time|date|instance)$|[a-z](?:Id|ID|At|Time)$|(?i:timestamp|trace|stack)`)
)

// flattenJSON returns the fields of a document, which may be cut off, and any text after it.
func flattenJSON(text string) string {
	var telling, others []string
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	walkJSON(decoder, "", func(key string, value any) {
		switch field := strings.TrimPrefix(fmt.Sprint(key, ": ", value), ": "); {
		case value == nil || value == "":
		case tellingKey.MatchString(key):
			telling = append(telling, field)
		default:
			others = append(others, field)
		}
	})
	fields := strings.Join(slices.Concat(telling, others), ", ")
	if fields == "" {
		return text
	}
	return fields + " " + strings.TrimLeft(text[decoder.InputOffset():], ",: \t\r\n")
}

// walkJSON calls visit with each scalar of the next value and its nearest key, but for those under an incidental key.
// It tells whether the value was whole.
func walkJSON(decoder *json.Decoder, key string, visit func(key string, value any)) bool {
	token, err := decoder.Token()
	if err != nil {
		return false
	}
	if incidentalKey.MatchString(key) {
		visit = func(string, any) {}
	}
	opening, nested := token.(json.Delim)
	if !nested {
		visit(key, token)
		return true
	}
	for decoder.More() {
		if opening == '{' {
			name, err := decoder.Token()
			if err != nil {
				return false
			}
			key = fmt.Sprint(name)
		}
		if !walkJSON(decoder, key, visit) {
			return false
		}
	}
	_, err = decoder.Token()
	return err == nil
}

var (
	// stackLine matches a frame, or the heading of the frames, in JavaScript, Java, .NET, PHP, Ruby and Go.
	stackLine = regexp.MustCompile(`^(?:\s+(?:at|from) \S|#\d+ |Stack trace:|goroutine \d+ )`)
	errorWord = regexp.MustCompile(`(?i)error|exception|fatal|panic|fail|denied|refused|cannot|can't|invalid|not found`)
)

// mainLine picks the line that reports the error. That is the first, except in a Python traceback and in the output
// of a command, which may have logged other things before.
func mainLine(lines []string, isOutput bool) string {
	if exception := pythonException(lines); exception != "" {
		return exception
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	at := 0
	if isOutput {
		at = reportingLine(lines)
	}
	line := strings.TrimSpace(lines[at])
	if rest := strings.Join(lines[at:], "\n"); hasBody(rest) {
		return rest
	}
	if strings.HasSuffix(line, ":") && at+1 < len(lines) {
		return line + " " + lines[at+1]
	}
	return line
}

// pythonException returns what follows the last frame of a traceback: the first line that is not indented,
// with the next few of its message. An exception without a message gets the code that raised it instead.
func pythonException(lines []string) (exception string) {
	const maxFurtherLines = 4
	inFrames, code, further := false, "", 0
	for _, line := range lines {
		text := strings.TrimSpace(line)
		inGroup := strings.HasPrefix(text, "| ") // the margin of an exception group
		if inGroup {
			line, text = text[2:], strings.TrimSpace(text[2:])
		}
		switch {
		case strings.HasPrefix(text, `File "`) && strings.Contains(text, `", line `):
			inFrames, code, further = true, "", 0
		case text == "", strings.HasPrefix(text, "+-"), strings.HasPrefix(text, "Traceback "):
			further = 0
		case inFrames && line[0] == ' ':
			code = cmp.Or(code, text)
		case inFrames && !strings.Contains(text, ":") && code != "":
			exception, inFrames = text+" at: "+code, false
		case inFrames:
			exception, inFrames, further = line, false, maxFurtherLines
		case further > 0:
			exception, further = exception+" "+text, further-1
		}
	}
	return exception
}

// reportingLine returns the place of the last line before any stack that speaks of an error, or else of the last.
// Indented lines belong to the one before them.
func reportingLine(lines []string) int {
	if stack := slices.IndexFunc(lines, stackLine.MatchString); stack > 0 {
		lines = lines[:stack]
	}
	last := -1
	for i, line := range slices.Backward(lines) {
		if i > 0 && strings.ContainsAny(line[:1], " \t}]") {
			continue
		}
		if errorWord.MatchString(line) {
			return i
		}
		last = max(last, i)
	}
	return last
}

var colour = regexp.MustCompile(`\x1b\[[\d;]*m`)

// oneLine returns valid text with single spaces, which survives a form and a command line.
func oneLine(text string) string {
	if strings.Contains(text, "\x1b") {
		text = colour.ReplaceAllString(text, "")
	}
	isSpace := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), isSpace), " ")
}

// shorten puts a mark in place of the middle of a long line. A wrapped error says the most at its two ends.
func shorten(line, mark string) string {
	if len(line) <= maxSummary {
		return line
	}
	half := (maxSummary - len(mark)) / 2
	trim := func(part string) string { return strings.TrimSpace(strings.ToValidUTF8(part, "")) }
	return trim(line[:half]) + mark + trim(line[len(line)-half:])
}
