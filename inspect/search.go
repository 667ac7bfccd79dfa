package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
)

// Matches is a page of a search.
type Matches struct {
	adapters.Page
	Unsearched Unsearched
}

// Unsearched counts the tasks that a search of payloads passed over, although their payloads may have the text.
type Unsearched struct {
	Encrypted int // with a key that this program lacks
	Offloaded int // and the blob is gone, as it is once a task has finished
}

// Plus returns the sum of two counts.
func (u Unsearched) Plus(other Unsearched) Unsearched {
	return Unsearched{u.Encrypted + other.Encrypted, u.Offloaded + other.Offloaded}
}

// Notes says in sentences what was passed over. There are none if nothing was.
func (u Unsearched) Notes() (notes []string) {
	if u.Encrypted > 0 {
		notes = append(notes, "The search passed over "+plural(u.Encrypted, "encrypted payload")+
			" that this program has no key for. Search with a configuration that has the key.")
	}
	if u.Offloaded > 0 {
		notes = append(notes, "The search passed over "+plural(u.Offloaded, "offloaded payload")+
			" whose blob is gone, as it is once a task has finished.")
	}
	return notes
}

// sought returns the text to find, in small letters.
func (f Filter) sought() string { return strings.ToLower(f.Search) }

// contains takes a space at either end of what is sought for the end of a word. So a pasted "ann@example.com "
// is found, and "order 1 " does not select "order 12".
func contains(text, sought string) bool {
	core := strings.TrimSpace(sought)
	if core == sought {
		return strings.Contains(text, sought)
	}
	opens, closes := !strings.HasPrefix(sought, core), !strings.HasSuffix(sought, core)
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for at := 0; at < len(text); at++ {
		found := strings.Index(text[at:], core)
		if found < 0 {
			return false
		}
		at += found
		joinedBefore, joinedAfter := inWord(utf8.DecodeLastRuneInString(text[:at])), inWord(utf8.DecodeRuneInString(text[at+len(core):]))
		if (!opens || !joinedBefore) && (!closes || !joinedAfter) {
			return true
		}
	}
	return false
}

// mentions tells whether a text has what is sought, either as it stands or under JSON's escapes.
// There are two layers of those where a document holds another in a string.
func mentions(text, sought string) bool {
	for layer := 0; ; layer++ {
		if contains(strings.ToLower(text), sought) {
			return true
		}
		if layer == 2 || !strings.Contains(text, `\`) {
			return false
		}
		text = jsonEscapes.ReplaceAllStringFunc(text, unescape)
	}
}

// jsonEscapes matches a whole run, since one character may take two escapes.
var jsonEscapes = regexp.MustCompile(`(?:\\u[\da-fA-F]{4}|\\["\\/bfnrt])+`)

func unescape(escapes string) (text string) {
	_ = json.Unmarshal([]byte(`"`+escapes+`"`), &text) // they are all valid
	return text
}

// labelsMention searches what a task was pushed with, its payload aside.
func labelsMention(task *adapters.Task, sought string) bool {
	for key, value := range task.Metadata {
		if mentions(key+"="+value, sought) {
			return true
		}
	}
	return mentions(task.ID, sought) || mentions(task.Job, sought) || mentions(task.Key, sought) || mentions(task.Name, sought)
}

// payloadMentions reads a task's payload, and counts it if that cannot be done.
func (q *Queue) payloadMentions(ctx context.Context, id, sought string, unsearched *Unsearched) (bool, error) {
	task, err := q.Task(ctx, id)
	switch {
	case errors.Is(err, adapters.ErrNotFound):
		return false, nil
	case err != nil:
		return false, err
	case task.Sealed:
		unsearched.Encrypted++
	case task.Blob != "" && len(task.Payload) == 0:
		unsearched.Offloaded++
	}
	return mentions(string(task.Payload), sought), nil
}
