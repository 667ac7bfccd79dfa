package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/text/jsonview"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

const maxWait = 5 * time.Minute

// task returns the queue and the id that a request's path names.
func (a *api) task(r *http.Request) (q *queue, id string, err error) {
	id = r.PathValue("id")
	if !isText(id) {
		return nil, "", invalid.errorf("%.200q is not the id of a task", id)
	}
	q, err = a.queue(r.PathValue("queue"))
	return q, id, err
}

func (a *api) show(w http.ResponseWriter, r *http.Request, query url.Values) error {
	q, id, err := a.task(r)
	if err != nil {
		return err
	}
	ctx := r.Context()
	if query.Has("wait") {
		limit, err := parse.Duration(query.Get("wait"))
		if err != nil {
			return invalid.errorf("wait: %w", err)
		} else if limit > maxWait {
			return invalid.errorf("wait: %v is over the limit of %v; ask again after each wait", limit, maxWait)
		}
		q.await(ctx, id, limit)
		if ctx.Err() != nil {
			return unavailable.errorf("the wait was cut short, since the server is stopping; ask again")
		}
	}
	task, err := q.inspected.Task(ctx, id)
	if errors.Is(err, adapters.ErrNotFound) && !q.backend.Driver.Capabilities().Records { // it may well exist
		return adapters.Unsupported(`queue %q keeps no record of its tasks; set "store" on it`, q.Name())
	} else if err != nil {
		return err
	}
	object, err := jsonview.Show(ctx, q.inspected, q.backend.Format, task)
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, object)
	return nil
}

// await returns when a task has ended or the time is up, or when there is an error, which a read meets too.
func (q *queue) await(ctx context.Context, id string, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		// Wait gives up on a task that it cannot decrypt, and tells its status all the same.
		task, err := q.Wait(ctx, id)
		ended := task.Status == slmq.StatusFinished || task.Status == slmq.StatusFailed
		if ended || !errors.Is(err, encryption.ErrNoKey) || !backoff.Sleep(ctx, 250*time.Millisecond) {
			return
		}
	}
}

func (a *api) cancel(w http.ResponseWriter, r *http.Request, _ url.Values) error {
	q, id, err := a.task(r)
	if err != nil {
		return err
	}
	if err := batch.First(q.inspected.Change(r.Context(), adapters.Change{Action: adapters.Cancel}, id)); err != nil {
		return fmt.Errorf("cancel task %.200q: %w", id, err)
	}
	a.Logger.Info("cancelled a task", zap.String("queue", q.Name()), zap.String("id", id), zap.String("client", r.RemoteAddr))
	answer(w, http.StatusOK, map[string]string{"id": id, "status": string(adapters.Failed)})
	return nil
}

func (a *api) stats(w http.ResponseWriter, r *http.Request, _ url.Values) error {
	q, err := a.queue(r.PathValue("queue"))
	if err != nil {
		return err
	}
	stats, backlog, err := jsonview.ReadStats(r.Context(), q.inspected)
	if err != nil {
		return err
	}
	object := jsonview.NewStats(q.Name(), stats)
	object.Backlog = backlog
	answer(w, http.StatusOK, object)
	return nil
}
