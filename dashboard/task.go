package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

const (
	shownWaits        = 10
	slowUpdateSeconds = 10
)

// taskView is a task on the page of itself, or of another of its tree.
type taskView struct {
	adapters.Task
	Link  string
	Mends []adapters.Action // Retry and Skip, if it has failed itself and they can work

	PageQueue, Back string // for its buttons
}

// Label returns its name, or else its job.
func (t taskView) Label() string { return cmp.Or(t.Name, t.Job, "Unreadable task") }

// Number returns the end of its id, which tells it from the others of its tree. A root has none.
func (t taskView) Number() string {
	if dot := strings.LastIndexByte(t.ID, '.'); dot >= 0 {
		return t.ID[dot:]
	}
	return ""
}

// FailedItself is false for a task that has failed only through a descendant.
func (t taskView) FailedItself() bool { return t.Status == adapters.Failed && t.OwnStatus == "" }

// Attempt returns the number of the run that is under way, or else of the last.
func (t taskView) Attempt() int { return jsonview.Attempt(t.Task) }

type taskPage struct {
	frame
	Queue   string
	Offers  inspect.Offers
	Task    taskView
	Actions []adapters.Action

	// KeyHolder is the task that has taken the unique key of this one's tree, in which nothing can then be mended.
	KeyHolder string

	Payload, Result content

	Tree      *treeView // nil without children
	Cause     *taskView // the descendant through which it has failed
	Waits     inspect.Waits
	FollowUps []followUp
}

type followUp struct {
	Kind string
	Task *taskView // nil if it has not been queued, or is gone
}

func (p *taskPage) view(task adapters.Task) taskView {
	v := taskView{Task: task, Link: link("task", "queue", p.Queue, "id", task.ID), PageQueue: p.Queue, Back: p.Self}
	if v.FailedItself() && p.KeyHolder == "" {
		v.Mends = p.offer(p.Offers.OwnActions(&task), adapters.Retry, adapters.Skip)
	}
	return v
}

// offer returns those of the actions that can work.
func (p *taskPage) offer(can inspect.Actions, actions ...adapters.Action) []adapters.Action {
	return slices.DeleteFunc(actions, func(a adapters.Action) bool { return p.ReadOnly || !can.Allows(a) })
}

// readActions does not search a tree for what has failed in it, since the page has found that already.
func (p *taskPage) readActions(ctx context.Context, q *inspect.Queue) (err error) {
	can := p.Offers.OwnActions(&p.Task.Task)
	if p.Task.OwnStatus == "" {
		can, err = q.ActionsFor(ctx, p.Task.Task)
	} else {
		can.RunNow = false
	}
	if p.KeyHolder != "" {
		can.Retry, can.Skip = false, false
	} else if p.Cause != nil {
		below := p.Offers.OwnActions(&p.Cause.Task)
		can.Retry, can.Skip = below.Retry, below.Skip
	}
	p.Actions = p.offer(can, adapters.Retry, adapters.Skip, adapters.Edit, adapters.Cancel, adapters.Delete)
	return err
}

// Label names an action as its button does.
func (p *taskPage) Label(action adapters.Action) string { return actionLabel(action, p.Task.Status) }

// Root returns the id of the top of the task's tree, if that is neither the task nor its parent.
func (p *taskPage) Root() string {
	root := p.Task.RootID()
	if p.Task.Parent == "" || p.Task.Parent == root {
		return ""
	}
	return root
}

// Seconds returns the time between two updates, or zero for the usual. Each loads the payload.
func (p *taskPage) Seconds() int {
	if p.Task.Blob != "" || len(p.Task.Payload) > largePayload {
		return slowUpdateSeconds
	}
	return 0
}

// whyStill returns why the page is not live, or "" if it is.
func (p *taskPage) whyStill() string {
	followUpsGoOn := slices.ContainsFunc(p.FollowUps, func(f followUp) bool {
		return f.Task != nil && f.Task.Status != adapters.Finished
	})
	switch {
	case p.Task.Status == adapters.Failed && !p.Offers.Lists("") && p.Task.Queue == "":
		return "each look may read all failed tasks"
	case p.Task.Status != adapters.Finished, followUpsGoOn, p.Tree != nil && !p.Tree.isFinal():
		return ""
	}
	return "the task has finished"
}

func (d *dashboard) findTask(r *http.Request) (*inspect.Queue, adapters.Task, error) {
	q, err := d.queue(r.Context(), r.FormValue("queue"))
	if err != nil {
		return nil, adapters.Task{}, err
	}
	task, err := q.TaskAlone(r.Context(), r.FormValue("id"))
	if err != nil {
		return nil, adapters.Task{}, err
	}
	return q, task, d.checkShown(r.Context(), q, task.ID)
}

func (d *dashboard) task(w http.ResponseWriter, r *http.Request) error {
	q, task, err := d.findTask(r)
	if err != nil {
		return err
	}
	slices.Reverse(task.Failures)
	page := &taskPage{frame: d.frame(r, "tasks", task.Job+" "+task.ID), Queue: q.Name(), Offers: q.Offers()}
	listed, err := q.ActionsForListed(r.Context(), task)
	if err != nil {
		return err
	}
	page.KeyHolder = listed[0].KeyHolder
	page.Task = page.view(task)

	format := d.inspector.Format(cmp.Or(task.Queue, q.Name()))
	page.Payload = describePayload(format, task.Payload, link("download", "queue", q.Name(), "id", task.ID))
	page.Result = describe(task.Result, link("download", "queue", q.Name(), "id", task.ID, "part", "result"))

	if task.Children > 0 {
		if page.Tree, err = d.viewTree(r, q, page); err != nil {
			return err
		}
	}
	if err := page.readRelatives(r.Context(), q); err != nil {
		return err
	}
	if err := page.readActions(r.Context(), q); err != nil {
		return err
	}
	page.Still = page.whyStill()
	return d.render(w, http.StatusOK, "task.html", page)
}

// readRelatives reads what the task waits for, its follow-ups, and the descendant through which it has failed.
func (p *taskPage) readRelatives(ctx context.Context, q *inspect.Queue) (err error) {
	if p.Task.Dependencies > adapters.MaxPage {
		p.Waits.More = p.Task.Waits // finding them could take a read of them all
	} else if p.Waits, err = q.WaitsFor(ctx, p.Task.Task, shownWaits); err != nil {
		return err
	}

	var ids []string
	for _, f := range p.Task.FollowUps {
		ids = append(ids, f.ID)
	}
	if p.Task.FailedDescendant != "" {
		ids = append(ids, p.Task.FailedDescendant)
	}
	tasks, err := q.Peek(ctx, ids...)
	if err != nil {
		return err
	}
	found := map[string]*taskView{}
	for _, task := range tasks {
		found[task.ID] = new(p.view(task))
	}
	for _, f := range p.Task.FollowUps {
		p.FollowUps = append(p.FollowUps, followUp{f.Kind, found[f.ID]})
	}
	if named := found[p.Task.FailedDescendant]; named != nil && named.FailedItself() {
		p.Cause = named
	} else if p.Tree != nil && p.Task.OwnStatus != "" {
		p.Cause = p.Tree.firstFailure()
	}
	return nil
}

// download gives the exact bytes, in a way that no browser displays.
func (d *dashboard) download(w http.ResponseWriter, r *http.Request) error {
	_, task, err := d.findTask(r)
	if err != nil {
		return err
	}
	if task.Sealed {
		return badRequest("the task is encrypted, and this dashboard does not have its key")
	}
	part, data := "payload", task.Payload
	if r.FormValue("part") == "result" {
		part, data = "result", task.Result
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": task.ID + "." + part}))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	return nil
}
