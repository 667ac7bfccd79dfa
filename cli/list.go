package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
	"github.com/slmq/go-slmq/internal/text/parse"
)

// The lengths of a listing with no --limit.
const (
	screenful    = 50
	beforeFollow = 10
)

// listCommand is a run of "list".
type listCommand struct {
	*program
	query  inspect.Query
	limit  int
	follow bool

	unsearched inspect.Unsearched
}

func (p *program) list() *cobra.Command {
	c := &listCommand{program: p}
	cmd := &cobra.Command{
		Use:   "list QUEUE",
		Short: "List the tasks of a queue",
		Long: `List the tasks of a queue. At a terminal it prints the first 50, and elsewhere all.
beanstalkd and SQS can list only with --status failed.`,
		Example: `  slmq list mail --status failed
  slmq list mail --job send --sort priority --limit 20
  slmq list mail --follow --json
  slmq list mail --search ann@example.com --payloads`,
		Args:              arguments(1, 1),
		ValidArgsFunction: p.completeQueue,
		RunE:              p.onQueue(c.run),
	}
	filterFlags(cmd, &c.query.Filter)
	flags := cmd.Flags()
	flags.Func("sort", "order by `KEY`: oldest, newest, priority, due, attempts or job (default oldest)", assign(&c.query.Order, inspect.ParseOrder))
	flags.Func("limit", "print at most `N` tasks; with --follow, start with the newest N", assign(&c.limit, positive))
	flags.StringVar(&c.query.Cursor, "cursor", "", "go on from the `CURSOR` that the last page gave")
	flags.BoolVarP(&c.follow, "follow", "f", false, "keep printing tasks as they come and change")
	offer(cmd, "sort", inspect.Orders()...)
	return cmd
}

func positive(text string) (int, error) {
	n, err := parse.Integer(text)
	if err == nil && n < 1 {
		err = errors.New("it must be at least 1")
	}
	return n, err
}

func (c *listCommand) run(ctx context.Context, q *inspect.Queue, _ []string) error {
	if err := checkFilter(c.query.Filter); err != nil {
		return err
	}
	tasks := c.pages(ctx, q)
	switch {
	case c.follow && (c.query.Order != "" || c.query.Cursor != ""):
		return misused("--follow prints tasks as they change, so it takes no --sort or --cursor")
	case c.follow:
		signalled, stop := untilSignal(ctx)
		defer stop()
		tasks = q.Follow(signalled, c.query.Filter, cmp.Or(c.limit, beforeFollow))
	case c.limit == 0 && c.out.terminal && !c.out.json:
		c.limit = screenful
	case c.limit == 0 && c.query.Cursor == "" && !c.query.Payloads:
		tasks = q.All(ctx, c.query.Filter, c.query.Order)
	}

	printed, err := c.print(q.Name(), tasks)
	switch {
	case err != nil || c.follow:
	case c.query.Cursor != "":
		c.tell(zap.InfoLevel, "for the next page, add --cursor "+c.query.Cursor, zap.String("cursor", c.query.Cursor))
	case printed == 0 && !c.out.json:
		c.tell(zap.InfoLevel, withNotes("no task matches", whereElse(c.query.Filter, q.Offers())))
	}
	for _, note := range c.unsearched.Notes() {
		c.tell(zap.WarnLevel, note)
	}
	return err
}

// pages yields tasks up to the limit, and leaves the cursor where they end.
func (c *listCommand) pages(ctx context.Context, q *inspect.Queue) iter.Seq2[adapters.Task, error] {
	return func(yield func(adapters.Task, error) bool) {
		for left := cmp.Or(c.limit, math.MaxInt); left > 0; {
			c.query.Limit = min(left, adapters.MaxPage)
			page, err := q.Search(ctx, c.query)
			if err != nil {
				yield(adapters.Task{}, err)
				return
			}
			c.unsearched = c.unsearched.Plus(page.Unsearched)
			for _, task := range page.Tasks {
				if !yield(task, nil) {
					return
				}
			}
			if left, c.query.Cursor = left-len(page.Tasks), page.Next; page.Next == "" {
				return
			}
		}
	}
}

func (c *listCommand) print(queue string, tasks iter.Seq2[adapters.Task, error]) (printed int, err error) {
	table := c.out.table("ID", "JOB", "STATUS", "ATTEMPT", "PRIORITY", "PROFILE", "PUSHED", "NOTE")
	if c.follow {
		table.widths = []int{24, 16, len(adapters.Finished)} // later rows should not shift
	}
	for t, err := range tasks {
		if err == nil {
			err = table.result(jsonview.NewTask(queue, t),
				t.ID, t.Job, string(t.Status), strconv.Itoa(jsonview.Attempt(t)), strconv.Itoa(int(t.Priority)), t.Profile, moment(t.PushedAt), note(t))
		}
		if err == nil && c.follow {
			err = table.flush()
		}
		if err != nil {
			return printed, cmp.Or(err, table.flush())
		}
		printed++
	}
	return printed, table.flush()
}

// note tells the most useful thing about a task in its status.
func note(t adapters.Task) string {
	switch {
	case t.Status == adapters.Finished:
		return ""
	case t.Status == adapters.Success || t.Status == adapters.Running && t.Progress > 0:
		return percent(t.Progress)
	case t.Status == adapters.Pending && t.Waits > 0 && t.Dependencies == 0:
		return "waits for its parent"
	case t.Status == adapters.Pending && t.Waits > 0:
		return "waits for " + count(t.Waits, "sibling")
	case t.InGroup:
		return "waits for an earlier task"
	case t.Status == adapters.Pending && !t.DueAt.IsZero():
		return strings.TrimSuffix("due "+moment(t.DueAt)+"; "+inspect.Summary(t.Error), "; ")
	}
	return inspect.Summary(t.Error)
}
