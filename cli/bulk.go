package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// bulkCommand is a run of a command that changes every task that a filter selects.
type bulkCommand struct {
	*program
	change adapters.Change
	filter inspect.Filter
	dryRun bool
}

func (c *bulkCommand) addFlags(cmd *cobra.Command) {
	filterFlags(cmd, &c.filter)
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "say what would change, and change nothing")
}

// run counts, says what it will do, asks if it is to, and acts on the tasks that it has counted.
func (c *bulkCommand) run(ctx context.Context, q *inspect.Queue, ask bool) error {
	if err := checkFilter(c.filter); err != nil {
		return err
	}
	c.filter = c.filter.For(c.change.Action)
	preview, err := c.preview(ctx, q)
	if err != nil {
		return err
	}
	if c.filter.Cause != "" && preview.Tasks+preview.Skipped == 0 && !preview.Partial {
		return fmt.Errorf(`there are no %s in queue %q; "slmq failures %[2]s" lists the causes`, c.filter.Describe(), q.Name())
	}
	object, text := newPreviewObject(q.Name(), c.change.Action, c.filter, preview), c.describe(q, preview)
	switch certainlyNone := preview.Tasks == 0 && !preview.Until.IsZero(); {
	case c.dryRun && c.out.json:
		return c.out.object(object)
	case c.dryRun:
		_, err := fmt.Fprintln(c.out, plainLines("would "+text))
		return err
	case ask && !certainlyNone:
		if !c.confirm("This will " + text) {
			return errors.New("nothing was " + pastTense(c.change.Action))
		}
	default:
		c.tell(zap.InfoLevel, "about to "+text, zap.Any("preview", object))
	}
	c.filter.Until = preview.Until
	return c.act(ctx, q, preview)
}

func (c *bulkCommand) preview(ctx context.Context, q *inspect.Queue) (inspect.Preview, error) {
	ctx, stop := untilSignal(ctx) // so that the broker gets back any tasks that the count holds
	defer stop()
	var counted atomic.Int64
	defer c.console.showProgress(ctx, func(context.Context) (float64, string) {
		return -1, "counted " + count(int(counted.Load()), "task")
	})()
	return q.PreviewAll(ctx, c.change, c.filter, func(so inspect.Preview) { counted.Store(int64(so.Tasks)) })
}

func (c *bulkCommand) describe(q *inspect.Queue, preview inspect.Preview) string {
	text := fmt.Sprintf("%s %s, selected in queue %q: %s", c.change.Action, preview.Count(), q.Name(), c.filter.Describe())
	notes := preview.Notes()
	if preview.Tasks+preview.Skipped == 0 {
		notes = append(notes, whereElse(c.filter, q.Offers())...)
	}
	return withNotes(text, notes)
}

func withNotes(text string, notes []string) string {
	return strings.Join(append([]string{text}, notes...), "\n  ")
}

func (c *bulkCommand) confirm(text string) bool {
	fmt.Fprintf(c.console, "%s\nThere is no way back. Go on? [y/N] ", plainLines(text))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

// act says how far it got even if it fails or is interrupted.
func (c *bulkCommand) act(ctx context.Context, q *inspect.Queue, preview inspect.Preview) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	var changed atomic.Int64
	done := pastTense(c.change.Action)
	hide := c.console.showProgress(ctx, func(context.Context) (float64, string) {
		return fraction(changed.Load(), int64(preview.Tasks)), done + " " + count(int(changed.Load()), "task")
	})
	outcome, err := q.ChangeAll(ctx, c.change, c.filter, func(so inspect.Outcome) { changed.Store(int64(so.Changed)) })
	hide()

	text := done + " " + count(outcome.Changed, "task")
	if outcome.Estimated {
		text += ", by the broker's last count"
	}
	if outcome.Skipped > 0 {
		text += fmt.Sprintf("; skipped %d that had gone or could not be %s", outcome.Skipped, done)
	}
	if outcome.Unconfirmed > 0 {
		text += fmt.Sprintf("; %d more may have been %s, but the broker did not answer", outcome.Unconfirmed, done)
	}
	if err != nil {
		text += "; stopped before the end"
	}
	return errors.Join(err, c.out.result(outcomeObject{
		q.Name(), c.change.Action, outcome.Changed, outcome.Skipped, outcome.Unconfirmed, outcome.Estimated, err != nil,
	}, text))
}

type outcomeObject struct {
	Queue       string          `json:"queue"`
	Action      adapters.Action `json:"action"`
	Changed     int             `json:"changed"`
	Skipped     int             `json:"skipped"`
	Unconfirmed int             `json:"unconfirmed,omitempty"`
	Estimated   bool            `json:"estimated,omitempty"`
	Stopped     bool            `json:"stopped,omitempty"`
}

type previewObject struct {
	Queue       string          `json:"queue"`
	Action      adapters.Action `json:"action"`
	Filter      string          `json:"filter"`
	Tasks       int             `json:"tasks"`
	Descendants int             `json:"descendants"`
	Running     int             `json:"running"`
	OtherQueues map[string]int  `json:"other_queues,omitempty"`
	Skipped     int             `json:"skipped"`
	Roots       int             `json:"roots_left_failed,omitempty"`
	Estimated   bool            `json:"estimated,omitempty"`
	Partial     bool            `json:"partial,omitempty"`
	Notes       []string        `json:"notes,omitempty"`
}

func newPreviewObject(queue string, action adapters.Action, filter inspect.Filter, p inspect.Preview) previewObject {
	return previewObject{
		queue, action, filter.Describe(), p.Tasks, p.Descendants, p.Running, p.OtherQueues, p.Skipped, p.Roots,
		p.Estimated, p.Partial, p.Notes(),
	}
}
