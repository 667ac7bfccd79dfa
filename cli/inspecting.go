package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

type action = func(cmd *cobra.Command, args []string) error

// inspecting returns the action of a command that only reads or mends.
func (p *program) inspecting(do func(ctx context.Context, app *application, args []string) error) action {
	return func(cmd *cobra.Command, args []string) error {
		app, err := p.open(inspecting)
		if err != nil {
			return err
		}
		defer app.close()
		return do(cmd.Context(), app, args)
	}
}

// onQueue is inspecting for a command whose first argument is a queue. The
// function gets the other arguments.
func (p *program) onQueue(do func(ctx context.Context, q *inspect.Queue, args []string) error) action {
	return p.inspecting(func(ctx context.Context, app *application, args []string) error {
		q, err := inspect.New(app.queues).Queue(args[0])
		if err != nil {
			return err
		}
		return do(ctx, q, args[1:])
	})
}

func filterFlags(cmd *cobra.Command, filter *inspect.Filter) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("status", "only tasks of status `S`: pending, waiting, running, success, finished or failed",
		assign(&filter.Status, func(text string) (adapters.Status, error) {
			if _, err := filled(text); err != nil {
				return "", err
			}
			return inspect.ParseStatus(text)
		}))
	flags.Func("job", "only tasks of job `J`", assign(&filter.Job, filled))
	flags.Func("profile", "only tasks of profile `P`", assign(&filter.Profile, filled))
	flags.Func("key", "only tasks with the key `K`", assign(&filter.Key, filled))
	flags.Func("group", "only tasks of group `G`", assign(&filter.Group, filled))
	flags.Func("search", "only tasks with `TEXT` in their id, job, name, key, metadata or last error", assign(&filter.Search, filled))
	flags.BoolVar(&filter.Payloads, "payloads", false, "have --search look in payloads too, which is slower")
	flags.Func("cause", "only the failed tasks of one group; `ID` is as \"failures\" prints it", func(text string) (err error) {
		filter.Cause, err = filled(strings.TrimSpace(text))
		filter.Status = cmp.Or(filter.Status, adapters.Failed)
		return err
	})
	offer(cmd, "status", adapters.Statuses()...)
}

func checkFilter(filter inspect.Filter) error {
	if filter.Payloads && filter.Search == "" {
		return misused("--payloads needs --search")
	}
	return nil
}

// whereElse says where a search that found nothing has not looked.
func whereElse(filter inspect.Filter, offers inspect.Offers) (notes []string) {
	switch {
	case filter.Search == "":
		return nil
	case !offers.SearchesPayloads():
		return []string{`This broker can search only failed tasks, and not their payloads; "show" prints a task's payload.`}
	case !filter.Payloads:
		notes = append(notes, "Payloads were not searched; add --payloads.")
	}
	if filter.Status != "" {
		notes = append(notes, fmt.Sprintf("Only %s tasks were searched.", filter.Status))
	}
	return notes
}
