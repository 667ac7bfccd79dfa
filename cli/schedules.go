package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/inspect"
)

func (p *program) schedules() *cobra.Command {
	return &cobra.Command{
		Use:               "schedules",
		Short:             "Show each schedule's last and next tick",
		Long:              `Show each schedule's last and next tick. Schedules tick only while a worker runs.`,
		Example:           `  slmq schedules`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              p.inspecting(p.printSchedules),
	}
}

type scheduleObject struct {
	Name     string    `json:"name"`
	Schedule string    `json:"schedule"`
	Queue    string    `json:"queue"`
	Job      string    `json:"job"`
	Last     time.Time `json:"last,omitzero"`
	LastTask string    `json:"last_task,omitempty"`
	Next     time.Time `json:"next"`
}

func (p *program) printSchedules(ctx context.Context, app *application, _ []string) error {
	states, err := inspect.New(app.queues).Schedules(ctx)
	if err != nil {
		return err
	}
	if len(states) == 0 {
		p.tell(zap.InfoLevel, `there is no schedule; they go under "schedules" in slmq.yaml`)
	}
	table := p.out.table("NAME", "SCHEDULE", "QUEUE", "JOB", "LAST", "LAST TASK", "NEXT")
	for _, s := range states {
		object := scheduleObject{s.Name, s.String(), s.Queue, s.Task.Job(), s.Last.UTC(), s.TaskID, s.Next.UTC()}
		if err := table.result(object, s.Name, s.String(), s.Queue, s.Task.Job(), cmp.Or(moment(s.Last), "never"), cmp.Or(s.TaskID, "-"), moment(s.Next)); err != nil {
			return err
		}
	}
	return table.flush()
}
