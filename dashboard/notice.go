package dashboard

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// pastTense returns "" for what is no action.
func pastTense(action adapters.Action) string {
	return map[adapters.Action]string{
		adapters.Retry: "Retried", adapters.Cancel: "Cancelled", adapters.Delete: "Deleted", adapters.Edit: "Edited",
		adapters.Skip: "Skipped", pause: "Paused", resume: "Resumed",
	}[action]
}

// notice says what a request has done, and to what.
func (req request) notice(outcome inspect.Outcome) string {
	did := pastTense(req.Action)
	switch {
	case req.Action == pause || req.Action == resume:
		return did + " the queue " + req.Queue + "."
	case req.Action == adapters.Retry && req.Status == adapters.Pending:
		did = "Ended the delay of"
	case outcome.Estimated:
		did += " about"
	}
	text := did + " " + plural(outcome.Changed, "task") + " in " + req.Queue
	switch {
	case len(req.IDs) == 1 && outcome.Changed == 1 && outcome.Descendants == 0:
		text += ": " + req.IDs[0]
	case len(req.IDs) == 1:
		text += ", in the tree of " + req.IDs[0]
	case req.All && (req.Status != "" || req.Narrowed()):
		text += ": " + req.describeChanged(outcome)
	}
	text += "."
	if outcome.Skipped > 0 {
		text += " It did not apply to " + plural(outcome.Skipped, "other task") + "."
	}
	if outcome.Unconfirmed > 0 {
		text += " The broker did not confirm " + plural(outcome.Unconfirmed, "other task") + ", which may have changed too."
	}
	return text
}

// describeChanged tells the selected tasks from their descendants, which may be all that a retry has reached.
func (req request) describeChanged(outcome inspect.Outcome) string {
	switch outcome.Descendants {
	case 0:
		return req.Describe()
	case outcome.Changed:
		return "descendants of " + req.Describe()
	}
	return req.Describe() + ", and " + plural(outcome.Descendants, "descendant") + " of such tasks"
}

// after returns where to go once the request is done.
func (req request) after() string {
	if req.Action == adapters.Delete && strings.HasPrefix(req.Back, "./task?") {
		return link("tasks", "queue", req.Queue)
	}
	return req.Back
}

const (
	noticeField  = "notice"
	noticeCookie = "slmq-notice-"
)

// redirectWithNotice ends an action: it leads to one of the dashboard's pages, which shows the text. The text travels
// in a short-lived cookie that the address names, so that no link can put words on a page and no other tab shows them.
func redirectWithNotice(w http.ResponseWriter, back, text string) {
	id := rand.Text()[:8]
	http.SetCookie(w, &http.Cookie{
		Name: noticeCookie + id, Value: base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%.600s", text)),
		MaxAge: 30, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
	redirect(w, backTo(back, url.Values{noticeField: {id}}))
}

func readNotice(r *http.Request) string {
	cookie, err := r.Cookie(noticeCookie + r.URL.Query().Get(noticeField))
	if err != nil {
		return ""
	}
	text, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // a damaged cookie gives no notice, or a part
	return string(text)
}

var pageName = regexp.MustCompile(`^[a-z]*$`)

// backTo returns the address, with more fields, if it can be one of the dashboard's
// pages, and else that of the overview.
func backTo(back string, more url.Values) string {
	page, rawQuery, _ := strings.Cut(strings.TrimPrefix(back, "./"), "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || !pageName.MatchString(page) {
		page, query = "", url.Values{}
	}
	maps.Copy(query, more)
	return address(page, query)
}
