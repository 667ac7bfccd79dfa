package inspect

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	maxCause  = 200 // bytes
	maxGroups = 1000
)

// FailureGroup is the failed tasks of one job that share a cause.
type FailureGroup struct {
	Job string

	// Cause is the first line of the error, with # for each number or id that is
	// not a status code.
	Cause string

	Count  int
	Latest adapters.Task // the last to fail
}

// Filter selects the group's tasks.
func (g FailureGroup) Filter() Filter {
	return Filter{Status: adapters.Failed, Job: g.Job, Cause: g.Cause}
}

// Failures is a queue's failed tasks by job and cause.
type Failures struct {
	Groups []FailureGroup // the largest first
	Tasks  int            // how many were read

	// Partial means that only the newest tasks were read, or those that the broker can show.
	Partial bool
}

// Failures groups the failed tasks, from the newest on. It stops early once it has
// a thousand groups, or when its timeout, unless that is zero, runs out.
func (q *Queue) Failures(ctx context.Context, timeout time.Duration) (failures Failures, err error) {
	type key struct{ job, cause string }
	places := map[key]int{}
	query := Query{Filter: Filter{Status: adapters.Failed}, Order: Newest, Limit: chunk, Patience: timeout}
	for start := time.Now(); !failures.Partial; {
		page, err := q.List(ctx, query)
		if errors.Is(err, adapters.ErrIncomplete) && failures.Tasks > 0 {
			failures.Partial = true
			break
		}
		if err != nil {
			return Failures{}, err
		}
		for _, task := range page.Tasks {
			k := key{task.Job, causeOf(task.Error)}
			if _, ok := places[k]; !ok {
				places[k] = len(failures.Groups)
				failures.Groups = append(failures.Groups, FailureGroup{Job: k.job, Cause: k.cause, Latest: task})
			}
			group := &failures.Groups[places[k]]
			if group.Count++; task.EndedAt.After(group.Latest.EndedAt) {
				group.Latest = task
			}
		}
		failures.Tasks += len(page.Tasks)
		if query.Cursor = page.Next; page.Next == "" {
			break
		}
		failures.Partial = len(places) >= maxGroups || timeout > 0 && time.Since(start) >= timeout
	}
	slices.SortStableFunc(failures.Groups, func(a, b FailureGroup) int { return b.Count - a.Count })
	return failures, nil
}

// particular matches what tells two errors of one kind apart: an e-mail address,
// a UUID, a long id, or a word that begins with a digit. It takes in a word that
// announces a status code, so that the code can be kept.
var particular = regexp.MustCompile(`(?i)\b(?:(?:status|code|http|answered):? \d{1,3}\b|[\w.+-]+@[\w.-]+|[\da-f]{8}-[\da-f-]{27}|\d(?:[\w.:-]*\w)?|\w{8,})`)

func causeOf(message string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	line = particular.ReplaceAllStringFunc(line[:min(len(line), 2*maxCause)], func(word string) string {
		if strings.Contains(word, " ") || !strings.ContainsAny(word, "0123456789@") {
			return word
		}
		return "#"
	})
	// A cause comes back through forms and flags, which alter control characters.
	line = strings.Map(func(r rune) rune { return max(r, ' ') }, strings.ToValidUTF8(line[:min(len(line), maxCause)], ""))
	return cmp.Or(strings.TrimSpace(line), "no error recorded")
}
