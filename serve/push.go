package serve

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/slmq"
)

const (
	maxLines    = 10_000 // with a task, in one push
	maxFailures = 100    // that an answer spells out
	pushTimeout = time.Minute
)

// pushRequest is a push, with the lines that have been read.
type pushRequest struct {
	queue      *queue
	body       []byte
	room       int64 // that the body has in api.bodies
	keepResult bool

	tasks []slmq.Task
	lines []int // the number of each task's line
}

// outcome is what has become of one line.
type outcome struct {
	ID        string `json:"id,omitempty"`
	Pushed    bool   `json:"pushed,omitempty"`
	Duplicate bool   `json:"duplicate,omitempty"` // nothing was added, since the task with the ID holds its unique key

	err error
}

func (a *api) push(w http.ResponseWriter, r *http.Request, query url.Values) error {
	request := &pushRequest{}
	err := a.readPush(w, r, query, request)
	if request.room > 0 {
		defer a.bodies.Release(request.room)
	}
	if err != nil {
		discardBody(r)
		return cmp.Or(request.check(), err) // an earlier line may be wrong too
	}
	// A write that is cut short leaves it unknown what was pushed, so it outlasts its client and a shutdown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), pushTimeout)
	defer cancel()

	var outcomes []outcome
	if keys := r.Header[idempotencyHeader]; keys == nil {
		outcomes, err = request.checkAndSend(ctx)
	} else {
		outcomes, err = a.pushOnce(ctx, w, request, keys)
	}
	if err != nil {
		return err
	}
	a.answerPush(w, r, request.lines, outcomes)
	return nil
}

func (a *api) readPush(w http.ResponseWriter, r *http.Request, query url.Values, request *pushRequest) (err error) {
	if request.queue, err = a.queue(r.PathValue("queue")); err != nil {
		return err
	}
	if query.Has("keep-result") {
		if request.keepResult, err = parse.Bool(query.Get("keep-result")); err != nil {
			return invalid.errorf("keep-result: %w", err)
		}
	}
	if request.body, request.room, err = a.readBody(w, r); err != nil {
		return err
	}
	for entry, err := range taskfile.ReadBody(request.body) {
		if err != nil {
			return lineError{invalid.wrap(err), entry.Line}
		}
		if err := a.addLine(request, entry); err != nil {
			return atLine(entry.Line, err)
		}
	}
	if len(request.tasks) == 0 {
		return invalid.errorf(`the body has no task; send one such as {"job": "resize", "payload": {"width": 200}}`)
	}
	return nil
}

func (a *api) addLine(request *pushRequest, entry taskfile.Entry) error {
	if len(request.tasks) == maxLines {
		return tooLarge.errorf("the body has more than %d tasks; split it", maxLines)
	}
	for _, name := range entry.Queues {
		if _, err := a.queue(name); err != nil {
			return err
		}
	}
	task := entry.Task
	if request.keepResult {
		task = task.With(slmq.KeepResult())
	}
	request.tasks, request.lines = append(request.tasks, task), append(request.lines, entry.Line)
	return nil
}

// check returns the error of the first task that its queue would not take.
func (request *pushRequest) check() error {
	for i, task := range request.tasks {
		if err := request.queue.Check(task); err != nil {
			return request.mistake(i, err)
		}
	}
	return nil
}

// mistake is the client's error for a task that has failed its check.
func (request *pushRequest) mistake(task int, err error) error {
	return atLine(request.lines[task], kindOf(err, invalid).wrap(err))
}

// checkAndSend sends nothing if any task fails its check. A push makes the same check, so a lone task
// gets its own only after a failure, to tell whose that is.
func (request *pushRequest) checkAndSend(ctx context.Context) ([]outcome, error) {
	if len(request.tasks) > 1 {
		if err := request.check(); err != nil {
			return nil, err
		}
		return request.queue.send(ctx, request.tasks), nil
	}
	outcomes := request.queue.send(ctx, request.tasks)
	if !outcomes[0].Pushed {
		return outcomes, request.check()
	}
	return outcomes, nil
}

func (q *queue) send(ctx context.Context, tasks []slmq.Task) []outcome {
	if len(tasks) == 1 { // the usual request, which a bulk push would only slow down
		return []outcome{newOutcome(q.PushTask(ctx, tasks[0]))}
	}
	ids, err := q.PushTasks(ctx, tasks...)
	var errs []error
	if failed, ok := errors.AsType[*slmq.BatchError](err); ok {
		errs = failed.Errors
	}
	outcomes := make([]outcome, len(tasks))
	for i, id := range ids {
		outcomes[i] = newOutcome(id, batch.At(errs, i))
	}
	return outcomes
}

func newOutcome(id string, err error) outcome {
	if err != nil && (id == "" || !errors.Is(err, slmq.ErrDuplicate)) {
		return outcome{err: err}
	}
	return outcome{ID: id, Pushed: true, Duplicate: err != nil}
}

// pushAnswer has a failure if any line has. It is then the first of those with the highest status, so a
// client that sees no 5xx has no reason to try again.
type pushAnswer struct {
	*failure
	IDs        []*string `json:"ids"`
	Duplicates []int     `json:"duplicate_lines,omitempty"`
	Failures   []failure `json:"failures,omitempty"`
}

func (a *api) answerPush(w http.ResponseWriter, r *http.Request, lines []int, outcomes []outcome) {
	body := pushAnswer{IDs: make([]*string, len(outcomes))}
	for i, o := range outcomes {
		if o.Duplicate {
			body.Duplicates = append(body.Duplicates, lines[i])
		}
		if o.Pushed {
			body.IDs[i] = &outcomes[i].ID
			continue
		}
		f := newFailure(atLine(lines[i], o.err))
		if body.failure == nil || f.status > body.status {
			body.failure = &f
		}
		if len(body.Failures) < maxFailures {
			body.Failures = append(body.Failures, f)
		}
	}
	if body.failure != nil {
		a.answerFailure(w, r, *body.failure, body)
	} else {
		answer(w, http.StatusOK, body)
	}
}
