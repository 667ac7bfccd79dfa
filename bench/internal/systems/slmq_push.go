package systems

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/slmq"
)

// Producer implements [load.System].
func (s *Slmq) Producer() (load.Push, error) {
	queue := s.manager.Pusher().Queue(Queue)
	switch {
	case s.Served:
		return s.overHTTP(), nil
	case s.FromSQL:
		if _, err := s.manager.Migrate(context.Background()); err != nil {
			return nil, err
		}
		return fromSQL(s.Database, "SELECT slmq.push($1, $2, payload::json) FROM unnest($3::text[]) payload")
	case s.InTx, s.Outbox:
		return inTransactions(s.Database, func(ctx context.Context, tx pgx.Tx, letter load.Letter) error {
			_, err := queue.InTx(postgres.Tx(tx)).PushTask(ctx, s.task(letter))
			return err
		})
	}
	return func(ctx context.Context, letters []load.Letter) (err error) {
		if s.Batch == 0 {
			_, err = queue.PushTask(ctx, s.task(letters[0]))
			return err
		}
		tasks := make([]slmq.Task, len(letters))
		for i, letter := range letters {
			tasks[i] = s.task(letter)
		}
		if s.Tree > 0 {
			var roots []slmq.Task
			for tree := range slices.Chunk(tasks, s.Tree) {
				roots = append(roots, tree[0].With(slmq.Children(s.inLayers(tree[1:])...)))
			}
			tasks = roots
		}
		_, err = queue.PushTasks(ctx, tasks...)
		return err
	}, s.holdKeysBack(context.Background())
}

// overHTTP returns a client of "slmq serve", with a connection of its own.
func (s *Slmq) overHTTP() load.Push {
	client := &http.Client{Transport: &http.Transport{}}
	return func(ctx context.Context, letters []load.Letter) error {
		var body bytes.Buffer
		if err := WriteTasks(&body, letters...); err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.API+"/queues/"+Queue+"/tasks", &body)
		if err != nil {
			return err
		}
		if s.IdempotencyKeys {
			request.Header.Set("Idempotency-Key", strconv.Itoa(letters[0].ID))
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("%s: %s", response.Status, answer)
		}
		return err
	}
}

// WriteTasks writes a line of a task file for each letter.
func WriteTasks(w io.Writer, letters ...load.Letter) error {
	type line struct {
		Job     string      `json:"job"`
		Payload load.Letter `json:"payload"`
	}
	for _, letter := range letters {
		if err := json.NewEncoder(w).Encode(line{Job, letter}); err != nil {
			return err
		}
	}
	return nil
}

// inLayers makes a graph of siblings, if the load asks for that.
func (s *Slmq) inLayers(children []slmq.Task) []slmq.Task {
	if s.Layer == 0 {
		return children
	}
	for i := range children {
		options := []slmq.Option{slmq.Name(strconv.Itoa(i))}
		if above := i - s.Layer; above >= 0 {
			beside := above/s.Layer*s.Layer + (above+1)%s.Layer
			options = append(options, slmq.After(strconv.Itoa(above), strconv.Itoa(beside)))
		}
		children[i] = children[i].With(options...)
	}
	return children
}

// heldJob has a rate that lets one task of each key start.
var heldJob = slmq.Define[bool]("held", slmq.Limit{Starts: 1, Period: time.Hour, PerKey: true})

// holdKeysBack pushes two tasks for each of the keys that are to be held back, and works
// the queue until it has passed over all the second ones.
func (s *Slmq) holdKeysBack(ctx context.Context) error {
	if s.HeldKeys == 0 {
		return nil
	}
	var tasks []slmq.Task
	for i := range 2 * s.HeldKeys {
		tasks = append(tasks, heldJob.Task(false, slmq.Key(strconv.Itoa(i%s.HeldKeys))))
	}
	if _, err := s.manager.Pusher().Queue(Queue).PushTasks(ctx, append(tasks, heldJob.Task(true))...); err != nil {
		return err
	}
	ctx, passed := context.WithCancel(ctx)
	defer passed()
	worker, err := s.manager.Worker([]slmq.Handler{slmq.Handle(heldJob, slmq.JobFunc[bool](func(_ context.Context, last bool) error {
		if last {
			passed()
		}
		return nil
	}))}, Queue)
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func (s *Slmq) task(letter load.Letter) slmq.Task {
	switch {
	case letter.ID >= s.Tasks+s.Backlog:
		return s.job.Task(letter, slmq.Delay(time.Hour+time.Duration(letter.ID)*time.Millisecond))
	case s.Delayed:
		return s.job.Task(letter, slmq.Delay(letter.Delay()))
	case s.Priorities > 0:
		return s.job.Task(letter, slmq.Priority(s.Priority(letter)))
	case s.Unique:
		return s.job.Task(letter, slmq.Unique("letter:"+strconv.Itoa(letter.ID)))
	case s.Keys > 0:
		return s.job.Task(letter, slmq.Key(strconv.Itoa(letter.ID%s.Keys)))
	case s.Groups > 0:
		return s.job.Task(letter, slmq.Group(strconv.Itoa(letter.ID%s.Groups)))
	case s.FairKeys > 0:
		return s.job.Task(letter, slmq.Key(strconv.Itoa(letter.ID*s.FairKeys/s.Tasks)))
	case s.Debounce > 0:
		return s.job.Task(letter, slmq.Debounce(strconv.Itoa(letter.ID%s.DebounceKeys()), time.Hour))
	case s.Queues > 0:
		return s.job.Task(letter, slmq.InQueue(s.queues[letter.ID%s.Queues]))
	}
	return s.job.Task(letter)
}
