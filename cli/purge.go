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

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

func (p *program) purge() *cobra.Command {
	var (
		yes    bool
		filter inspect.Filter
	)
	cmd := &cobra.Command{
		Use:   "purge QUEUE",
		Short: "Delete every task of a queue, or those that match",
		Long: `Delete every task of a queue for good, or those that the filters select. It asks
first, and needs --yes when there is no terminal to ask at.`,
		Example: `  slmq purge mail --status failed
  slmq purge scratch --yes`,
		Args:              arguments(1, 1),
		ValidArgsFunction: p.completeQueue,
		RunE: p.onQueue(func(ctx context.Context, q *inspect.Queue, _ []string) error {
			if !yes {
				if err := p.confirmPurge(ctx, q, filter); err != nil {
					return err
				}
			}
			return p.changeAll(ctx, q, adapters.Change{Action: adapters.Delete}, filter)
		}),
	}
	filterFlags(cmd, &filter)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (p *program) confirmPurge(ctx context.Context, q *inspect.Queue, filter inspect.Filter) error {
	if !isTerminal(os.Stdin) {
		return misused("purge deletes tasks for good, and there is no terminal to ask at; add --yes")
	}
	stats, err := q.Stats(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.console, "Delete %s from queue %q for good? [y/N] ", describeSelection(filter, stats.Counts), q.Name())
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was deleted")
	}
	return nil
}

func describeSelection(filter inspect.Filter, counts adapters.Counts) string {
	noun := strings.TrimSpace(string(filter.Status) + " task")
	if filter == (inspect.Filter{Status: filter.Status}) {
		var total int64
		for status, n := range counts {
			if filter.Status == "" || filter.Status == status {
				total += n
			}
		}
		return count(int(total), noun)
	}
	text := "every " + noun
	for _, part := range [][2]string{{"of job", filter.Job}, {"with profile", filter.Profile}, {"that mentions", filter.Search}} {
		if part[1] != "" {
			text += fmt.Sprintf(" %s %q", part[0], part[1])
		}
	}
	return text
}

// changeAll says how far it got even if it fails or is interrupted.
func (p *program) changeAll(ctx context.Context, q *inspect.Queue, change adapters.Change, filter inspect.Filter) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	var changed atomic.Int64
	done := pastTense(change.Action)
	hide := p.console.showProgress(ctx, func(context.Context) (float64, string) { return -1, done + " " + count(int(changed.Load()), "task") })
	outcome, err := q.ChangeAll(ctx, change, filter, func(so inspect.Outcome) { changed.Store(int64(so.Changed)) })
	hide()
	if err != nil && outcome.Changed == 0 {
		return err
	}

	text := done + " " + count(outcome.Changed, "task")
	if outcome.Estimated {
		text += ", by the broker's last count"
	}
	if outcome.Skipped > 0 {
		text += fmt.Sprintf("; skipped %d that had gone or could not be %s", outcome.Skipped, done)
	}
	return errors.Join(err, p.out.result(struct {
		Queue     string          `json:"queue"`
		Action    adapters.Action `json:"action"`
		Changed   int             `json:"changed"`
		Skipped   int             `json:"skipped"`
		Estimated bool            `json:"estimated,omitempty"`
	}{q.Name(), change.Action, outcome.Changed, outcome.Skipped, outcome.Estimated}, text))
}
