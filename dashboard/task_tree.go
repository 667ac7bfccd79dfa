package dashboard

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard/internal/graph"
	"github.com/slmq/go-slmq/inspect"
)

const descendantsPerPage = 25

// treeView is the part of a task's page that shows its descendants: as a graph, and in a list.
type treeView struct {
	treeState
	Drawings []drawing
	Status   adapters.Status
	Progress float64

	Selection      graph.Selection // of the list
	Selected       int
	Rows           []taskView
	Previous, Next string

	queue, id string
	current   map[string]taskView // by id, the tasks that are shown one by one
}

// viewTree reads each task that it shows by itself once more, so that its status and its buttons are those of now,
// however old the read of the whole tree is.
func (d *dashboard) viewTree(r *http.Request, q *inspect.Queue, page *taskPage) (*treeView, error) {
	state, err := d.latestTree(r.Context(), q, page.Task.ID)
	if err != nil {
		return nil, err
	}
	v := &treeView{treeState: state, Status: page.Task.Status, Progress: state.Progress(), queue: q.Name(), id: page.Task.ID}
	listed, err := v.choosePage(r)
	if err != nil {
		return nil, err
	}

	shown := slices.Concat(listed, v.Failures)
	for _, box := range slices.Concat(v.Wide.Boxes, v.Narrow.Boxes) {
		if len(box.Tasks) == 1 {
			shown = append(shown, box.Tasks[0])
		}
	}
	slices.Sort(shown)
	var ids []string
	for _, i := range slices.Compact(shown) {
		ids = append(ids, v.Tasks[i].ID)
	}
	tasks, err := q.Peek(r.Context(), ids...)
	if err != nil {
		return nil, err
	}
	v.current = map[string]taskView{}
	for _, task := range tasks {
		v.current[task.ID] = page.view(task)
	}

	for _, i := range listed {
		if task, exists := v.current[v.Tasks[i].ID]; exists {
			v.Rows = append(v.Rows, task)
		}
	}
	v.Drawings = []drawing{v.draw(v.Wide, wideScreen), v.draw(v.Narrow, narrowScreen)}
	return v, nil
}

// choosePage returns the descendants that the address asks for.
func (v *treeView) choosePage(r *http.Request) (listed []int, err error) {
	number := func(field string) int {
		n, _ := strconv.Atoi(r.FormValue(field)) // anything else counts as none
		return max(n, 0)
	}
	v.Selection = graph.Selection{FirstStep: number("from"), LastStep: number("to"), Job: r.FormValue("job")}
	if v.Selection.Status, err = inspect.ParseStatus(r.FormValue("status")); err != nil {
		return nil, err
	}
	selected := v.Select(v.Selection)
	v.Selected = len(selected)

	lastPage := max(len(selected)-1, 0) / descendantsPerPage
	page := min(number("page"), lastPage)
	if page > 0 {
		v.Previous = v.address(v.Selection, page-1)
	}
	if page < lastPage {
		v.Next = v.address(v.Selection, page+1)
	}
	return selected[page*descendantsPerPage : min((page+1)*descendantsPerPage, len(selected))], nil
}

// address returns that of a page of the list.
func (v *treeView) address(s graph.Selection, page int) string {
	number := func(n int) string {
		if n == 0 {
			return ""
		}
		return strconv.Itoa(n)
	}
	return link("task", "queue", v.queue, "id", v.id, "from", number(s.FirstStep), "to", number(s.LastStep),
		"job", s.Job, "status", string(s.Status), "page", number(page)) + "#tree"
}

// All returns the address of the list of all descendants, if this list is another.
func (v *treeView) All() string {
	if v.Selection == (graph.Selection{}) {
		return ""
	}
	return v.address(graph.Selection{}, 0)
}

// Size returns how many descendants were read.
func (v *treeView) Size() int { return len(v.Tasks) - 1 }

// Totals returns the descendants by status.
func (v *treeView) Totals() []statusCount { return v.byStatus(v.Counts, graph.Selection{}) }

// statusCount is how many of some tasks have a status, with the address of their list.
type statusCount struct {
	Status adapters.Status
	Count  int64
	Link   string
}

func (v *treeView) byStatus(counts adapters.Counts, s graph.Selection) (parts []statusCount) {
	for _, status := range slices.Backward(adapters.Statuses()) {
		if counts[status] > 0 {
			s.Status = status
			parts = append(parts, statusCount{status, counts[status], v.address(s, 0)})
		}
	}
	return parts
}

// LostATask tells whether a deletion is all that the tree has failed through.
func (v *treeView) LostATask() bool {
	return v.Tasks[0].Status == adapters.Failed && v.Deleted > 0 && v.Unread == 0 && len(v.Failures) == 0
}

// isFinal tells whether the read is whole, and shows a tree that has finished.
func (v *treeView) isFinal() bool { return v.Unread == 0 && v.Tasks[0].Status == adapters.Finished }

// firstFailure returns a descendant that has failed itself, or nil if none is known.
func (v *treeView) firstFailure() *taskView {
	for _, i := range v.Failures {
		if task := v.current[v.Tasks[i].ID]; task.FailedItself() {
			return &task
		}
	}
	return nil
}
