package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
)

// queueMenu is the part of a page about one queue that leads to the others. The template "queue-menu" also needs the
// page's Queue, and its method ForQueue, which returns the address of the same page about another queue.
type queueMenu struct {
	Queues   []string
	Unlisted error // why there may be more queues
}

// chooseQueue returns the queue that a request names, or else the first. There is none if the menu is empty.
func (d *dashboard) chooseQueue(r *http.Request, page *frame) (queue string, menu queueMenu, err error) {
	menu.Queues, menu.Unlisted = d.queueNames(r.Context())
	if len(menu.Queues) == 0 {
		return "", menu, menu.Unlisted
	}
	queue = cmp.Or(r.FormValue("queue"), menu.Queues[0])
	// A queue that appears later must not take this one's place, under the same buttons.
	page.Self = backTo(page.Self, url.Values{"queue": {queue}})
	return queue, menu, nil
}
