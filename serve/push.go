package serve

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/slmq"
)

const (
	maxLines     = 10_000    // with a task, in one push
	maxFailures  = 100       // that an answer spells out
	maxDiscarded = 256 << 20 // bytes of a body that is refused
	pushTimeout  = time.Minute
)

// pushRequest is a push whose lines have all been checked.
type pushRequest struct {
	queue      *queue
	body       []byte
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
	request, err := a.readPush(w, r, query)
	if err != nil {
		discardBody(r)
		return err
	}
	// A write that is cut short leaves it unknown what was pushed, so it outlasts its client and a shutdown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), pushTimeout)
	defer cancel()

	var outcomes []outcome
	if keys := r.Header[idempotencyHeader]; keys == nil {
		outcomes = request.queue.send(ctx, request.tasks)
	} else if outcomes, err = a.pushOnce(ctx, w, request, keys); err != nil {
		return err
	}
	a.answerPush(w, r, request.lines, outcomes)
	return nil
}

func (a *api) readPush(w http.ResponseWriter, r *http.Request, query url.Values) (request *pushRequest, err error) {
	request = &pushRequest{}
	if request.queue, err = a.queue(r.PathValue("queue")); err != nil {
		return nil, err
	}
	if query.Has("keep-result") {
		if request.keepResult, err = parse.Bool(query.Get("keep-result")); err != nil {
			return nil, invalid.errorf("keep-result: %w", err)
		}
	}
	if request.body, err = a.readBody(w, r); err != nil {
		return nil, err
	}
	for entry, err := range taskfile.ReadBody(request.body) {
		if err != nil {
			return nil, lineError{invalid.wrap(err), entry.Line}
		}
		if err := a.addLine(request, entry); err != nil {
			return nil, atLine(entry.Line, err)
		}
	}
	if len(request.tasks) == 0 {
		return nil, invalid.errorf(`the body has no task; send one such as {"job": "resize", "payload": {"width": 200}}`)
	}
	return request, nil
}

func (a *api) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, invalid.errorf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	if r.ContentLength > a.MaxBody {
		return nil, a.bodyTooLarge()
	}
	var body bytes.Buffer
	body.Grow(int(min(max(r.ContentLength, 0), 64<<10)) + bytes.MinRead) // a length that is only claimed gets no more
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, a.MaxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, a.bodyTooLarge()
	} else if err != nil {
		return nil, invalid.errorf("reading the body: %w", err)
	}
	return body.Bytes(), nil
}

// discardBody lets a client that reads only once it has sent everything, as Python's does, see the answer
// rather than a broken connection.
func discardBody(r *http.Request) {
	if r.Header.Get("Expect") == "" && r.ContentLength <= maxDiscarded {
		_, _ = io.CopyN(io.Discard, r.Body, maxDiscarded) // the answer is the same
	}
}

func (a *api) bodyTooLarge() error {
	return tooLarge.errorf("the body is over the limit of %s; split it, or raise --max-body or Options.MaxBody",
		humanize.IBytes(uint64(a.MaxBody)))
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
	if err := request.queue.Check(task); err != nil {
		return kindOf(err, invalid).wrap(err)
	}
	request.tasks, request.lines = append(request.tasks, task), append(request.lines, entry.Line)
	return nil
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
