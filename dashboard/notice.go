package dashboard

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// pastTense returns "" for what is no action.
func pastTense(action adapters.Action) string {
	return map[adapters.Action]string{
		adapters.Retry: "Retried", adapters.Cancel: "Cancelled", adapters.Delete: "Deleted", adapters.Edit: "Edited",
		pause: "Paused", resume: "Resumed",
	}[action]
}

func notice(action adapters.Action, outcome inspect.Outcome) string {
	switch {
	case pastTense(action) == "":
		return ""
	case action == pause || action == resume:
		return pastTense(action) + " the queue."
	case outcome.Estimated:
		return pastTense(action) + " about " + plural(outcome.Changed, "task") + "."
	case outcome.Skipped > 0:
		return pastTense(action) + " " + plural(outcome.Changed, "task") + ", and skipped " + plural(outcome.Skipped, "task") + " to which that did not apply."
	}
	return pastTense(action) + " " + plural(outcome.Changed, "task") + "."
}

// after returns where to go once the request is done. The address carries only
// numbers for the notice, so that no link can put words on a page.
func (req request) after(outcome inspect.Outcome) string {
	back := req.Back
	if req.Action == adapters.Delete && strings.HasPrefix(back, "./task?") {
		back = link("tasks", "queue", req.Queue)
	}
	return backTo(back, url.Values{
		"did": {string(req.Action)}, "changed": {strconv.Itoa(outcome.Changed)},
		"skipped": {strconv.Itoa(outcome.Skipped)}, "estimated": {strconv.FormatBool(outcome.Estimated)},
	})
}

// takeNotice removes from a query what after put there, and returns it in words.
func takeNotice(query url.Values) string {
	take := func(key string) string {
		defer query.Del(key)
		return query.Get(key)
	}
	changed, _ := strconv.Atoi(take("changed")) // anything else counts as none
	skipped, _ := strconv.Atoi(take("skipped"))
	return notice(adapters.Action(take("did")), inspect.Outcome{Changed: changed, Skipped: skipped, Estimated: take("estimated") == "true"})
}

// backTo returns the address, with more fields, if it is one of the dashboard's
// pages, and else that of the overview.
func backTo(back string, more url.Values) string {
	page, rawQuery, _ := strings.Cut(strings.TrimPrefix(back, "./"), "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || !slices.Contains([]string{"", "tasks", "task", "failures"}, page) {
		page, query = "", url.Values{}
	}
	maps.Copy(query, more)
	return address(page, query)
}
