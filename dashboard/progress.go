package dashboard

import (
	"net/http"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// progressInterval is how often a long action tells how far it is.
const progressInterval = time.Second

// changeAll answers a short action as any other. A long one gets a page that
// grows by a line a second, which also keeps a proxy from giving up on it.
func (d *dashboard) changeAll(w http.ResponseWriter, r *http.Request, q *inspect.Queue, req request, change adapters.Change) error {
	begun, told := false, time.Now()
	send := func(name string, data any) {
		// If the client has left, the request's context ends the action.
		_ = d.templates.ExecuteTemplate(w, name, data)
		_ = http.NewResponseController(w).Flush()
	}
	outcome, err := q.ChangeAll(r.Context(), change, req.Filter, func(outcome inspect.Outcome) {
		if time.Since(told) < progressInterval {
			return
		}
		if !begun {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("X-Accel-Buffering", "no")
			send("progress-start", d.frame(r, "tasks", "Working"))
		}
		send("progress-step", notice(req.Action, outcome))
		begun, told = true, time.Now()
	})
	if !begun {
		return d.conclude(w, r, req, outcome, err)
	}
	send("progress-end", errorPage{Err: d.record(r, req, outcome, err), Back: req.after(outcome)})
	return nil
}
