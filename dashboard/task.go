package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// What a task's page shows at most.
const (
	maxNodes   = 200
	maxIndent  = 10 // as far as the style sheet goes
	maxText    = 64 << 10
	maxHex     = 256
	maxNesting = 32 // indented JSON grows with the square of its depth
)

type taskPage struct {
	frame
	Queue   string
	Task    adapters.Task
	Actions []adapters.Action
	Offers  inspect.Offers

	Payload, Result content

	Tree []inspect.Node
	More string // the address of further children
}

// Live tells whether the page should keep itself up to date. Each look loads the
// payload and, for a failed task, may read a whole dead-letter queue.
func (p taskPage) Live() bool {
	cheap := p.Offers.Lists("") || p.Task.Status != adapters.Failed
	return p.Task.Status != adapters.Finished && cheap
}

// Indent returns a node's level, as far as there is room for it.
func (taskPage) Indent(node inspect.Node) int { return min(node.Depth, maxIndent) }

func (d *dashboard) findTask(r *http.Request) (*inspect.Queue, adapters.Task, error) {
	q, err := d.queue(r.Context(), r.FormValue("queue"))
	if err != nil {
		return nil, adapters.Task{}, err
	}
	task, err := q.Task(r.Context(), r.FormValue("id"))
	return q, task, err
}

func (d *dashboard) task(w http.ResponseWriter, r *http.Request) error {
	q, task, err := d.findTask(r)
	if err != nil {
		return err
	}
	slices.Reverse(task.Failures)
	page := taskPage{frame: d.frame(r, "tasks", task.Job+" "+task.ID), Queue: q.Name(), Task: task, Offers: q.Offers()}
	page.Actions = page.actions(page.Offers, task.Status)
	page.Payload = describe(task.Payload, link("download", "queue", q.Name(), "id", task.ID))
	page.Result = describe(task.Result, link("download", "queue", q.Name(), "id", task.ID, "part", "result"))
	if task.Children > 0 {
		if err := page.readTree(r, q); err != nil {
			return err
		}
	}
	return d.render(w, http.StatusOK, "task.html", page)
}

// readTree shows a small tree whole, and of a large one the children, page by page.
func (p *taskPage) readTree(r *http.Request, q *inspect.Queue) error {
	cursor := r.FormValue("cursor")
	if cursor == "" && p.Task.Children <= maxNodes {
		nodes, more, err := q.Descendants(r.Context(), p.Task.ID, maxNodes)
		if err != nil || !more {
			p.Tree = nodes
			return err
		}
	}
	children, err := q.Children(r.Context(), p.Task.ID, cursor)
	for _, child := range children.Tasks {
		p.Tree = append(p.Tree, inspect.Node{Task: child, Depth: 1})
	}
	if children.Next != "" {
		p.More = link("task", "queue", p.Queue, "id", p.Task.ID, "cursor", children.Next)
	}
	return err
}

// download gives the exact bytes, in a way that no browser displays.
func (d *dashboard) download(w http.ResponseWriter, r *http.Request) error {
	_, task, err := d.findTask(r)
	if err != nil {
		return err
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

// content is a payload or a result, fit to be shown.
type content struct {
	Kind, Size, Text string
	Cut              bool
	Download         string
}

func describe(data []byte, download string) content {
	c := content{Size: humanize.IBytes(uint64(len(data))), Download: download}
	var indented bytes.Buffer
	switch {
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		c.Kind, c.Text, c.Cut = "binary", hex.Dump(data[:min(len(data), maxHex)]), len(data) > maxHex
	case len(data) <= maxText && isShallow(data) && json.Indent(&indented, data, "", "  ") == nil:
		c.Kind, c.Text = "JSON", indented.String() // only white space changes, so numbers keep their digits
	default:
		c.Kind, c.Text, c.Cut = "text", strings.ToValidUTF8(string(data[:min(len(data), maxText)]), ""), len(data) > maxText
	}
	return c
}

func isShallow(data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for depth := 0; depth <= maxNesting; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return true
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return false
}
