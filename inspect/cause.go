package inspect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"unicode"
)

// Cause returns what the errors of one [FailureGroup] share: their [Summary], with # for each number, id, time or
// e-mail address. Status codes and error codes stay.
func Cause(message string) string {
	ancestor, own := cutAncestor(message)
	cause := cmp.Or(mask(essence(own)), "no error recorded")
	if ancestor != "" {
		cause = "descendant # failed: " + cause
	}
	if len(cause) > maxSummary {
		return shorten(cause, " …"+digest(cause)+"… ") // two causes that differ only in the middle stay two
	}
	return cause
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// mask replaces what differs between two errors of one kind. A word may have punctuation inside,
// as an address, a time or a UUID has.
func mask(line string) string {
	var masked strings.Builder
	previous := ""
	for {
		start := strings.IndexFunc(line, isAlphanumeric)
		if start < 0 {
			return joinMasks(masked.String() + line)
		}
		length := len(line[start:]) - len(strings.TrimLeftFunc(line[start:], isInWord))
		gap, word := line[:start], strings.TrimRightFunc(line[start:start+length], func(r rune) bool { return !isAlphanumeric(r) })
		line = line[start+len(word):]

		masked.WriteString(gap)
		if isCode(previous, gap, word, line) {
			masked.WriteString(word)
		} else {
			masked.WriteString(maskWord(word))
		}
		if gap != "/" || !strings.EqualFold(previous, "http") { // the version in "HTTP/1.1 500" is passed over
			previous = word
		}
	}
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isAlphanumeric(r rune) bool { return isDigit(r) || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isInWord(r rune) bool { return isAlphanumeric(r) || strings.ContainsRune("_.:@+-", r) }

var (
	// After a codeWord any short number is a code, after an errorPrefix one of three to five digits, and after
	// a replyWord one from 400 to 599.
	codeWord    = regexp.MustCompile(`(?i)^(?:(?:status|error|err|exit|response|http)[_.-]?)?(?:status|code)$|^(?:http|answered|errno|winerror|sqlstate|signal)$`)
	errorPrefix = regexp.MustCompile(`(?i)^(?:error|err|smtp)$`)
	replyWord   = regexp.MustCompile(`(?i)^(?:returned|responded|response|replied|reply|got|with|httperror|apierror)$`)

	shortCode   = regexp.MustCompile(`^[A-Z]{0,4}\d[\dA-Z]{0,4}$`)
	longCode    = regexp.MustCompile(`^[A-Z]{0,4}\d{3,5}$`)
	replyCode   = regexp.MustCompile(`^[45]\d\d$`)
	mailCode    = regexp.MustCompile(`^(?:[45]\d\d-)?[45]\.\d\.\d{1,3}$`)
	productCode = regexp.MustCompile(`^(?:ORA-\d{5}|E\d{4,5}|(?i:x509|sha\d{3}|(?:status|code|errno):\d{1,5}))$`)
)

// isCode tells whether a word is a status code or an error code, by the word and the gap before it, and the rest.
func isCode(previous, gap, word, rest string) bool {
	switch {
	case len(word) > 12 || !strings.ContainsFunc(word, isDigit):
		return false
	case productCode.MatchString(word), mailCode.MatchString(word):
		return true
	case strings.Trim(gap, ` :=#(["'`) != "":
		return false
	case shortCode.MatchString(word) && codeWord.MatchString(previous):
		return true
	case longCode.MatchString(word) && errorPrefix.MatchString(previous):
		return true
	}
	// As in "send: 550 no such user".
	opensReply := (previous == "" || gap == ": ") && strings.HasPrefix(rest, " ")
	return replyCode.MatchString(word) && (opensReply || replyWord.MatchString(previous))
}

var (
	uuid = regexp.MustCompile(`(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}`)
	part = regexp.MustCompile(`[A-Za-z\d]+`)

	// maskedRun matches masks with only punctuation between them.
	maskedRun = regexp.MustCompile(`#(?:[_.:+-]+#)+`)
)

func maskWord(word string) string {
	switch {
	case strings.Contains(word, "@"), isDigit(rune(word[0])):
		return "#"
	case len(word) < 8 && !strings.ContainsFunc(word, isDigit):
		return word
	}
	word = part.ReplaceAllStringFunc(uuid.ReplaceAllString(word, "#"), maskPart)
	return maskedRun.ReplaceAllString(word, "#")
}

var (
	// encodedID matches hexadecimal, and the base 32 of slmq's own ids.
	encodedID = regexp.MustCompile(`^(?:[\da-f]{8,}|[\dA-F]{8,}|[\da-v]{20})$`)
	number    = regexp.MustCompile(`\d+`)
	serial    = regexp.MustCompile(`\d{3,}`)
)

// maskPart masks a run of letters and digits, unless it reads as a name, such as "s3" or "OAuth2Error".
func maskPart(text string) string {
	numbers := len(number.FindAllStringIndex(text, 2))
	switch {
	case isDigit(rune(text[0])), encodedID.MatchString(text), numbers > 1 && len(text) >= 6:
		return "#"
	case len(text) >= 12 && (numbers > 0 || len(text) >= 16) && isJumbled(text):
		return "#"
	case len(text) >= 16 && numbers > 0 && (text == strings.ToLower(text) || text == strings.ToUpper(text)):
		return "#"
	}
	return serial.ReplaceAllString(text, "#")
}

// isJumbled tells whether small letters and other characters alternate more often than they do in a name.
func isJumbled(text string) bool {
	changes := 0
	for i := 1; i < len(text); i++ {
		if unicode.IsLower(rune(text[i])) != unicode.IsLower(rune(text[i-1])) {
			changes++
		}
	}
	return 2*changes >= len(text)
}

const month = `(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?`

var (
	date = regexp.MustCompile(`(?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]*day)?,? )?(?:# )?\b` + month + ` #(?:,? #)*(?: [AP]M\b)?`)
	list = regexp.MustCompile(`#(?:, ?#)+`)
)

// joinMasks makes one mask of a date with the names of its day and month, and of a list or a number with commas.
func joinMasks(line string) string {
	if strings.Contains(line, " #") {
		line = date.ReplaceAllString(line, "#")
	}
	return list.ReplaceAllString(line, "#")
}
