package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/queuemanager"
)

func (p *program) sweep() *cobra.Command {
	var age time.Duration
	cmd := &cobra.Command{
		Use:   "sweep --older-than D [LOCATION...]",
		Short: "Delete the offloaded payloads that crashes left behind",
		Long: `Delete the offloaded payloads that are older than an age, from the directories or S3
URLs given, or else from every "offload" of the configuration.

It spares the payloads of the tasks that the queues can list, and counts the age of a
delayed task's from when the task falls due. beanstalkd and SQS can list only failed
tasks, so there choose an age that no task spends waiting and retrying.`,
		Example: `  slmq sweep --older-than 30d
  slmq sweep --older-than 30d s3://my-bucket/payloads`,
		Args: func(*cobra.Command, []string) error {
			if age <= 0 {
				return errors.New("give --older-than an age that no task reaches, such as 30d")
			}
			return nil
		},
		RunE: p.inspecting(func(ctx context.Context, app *application, locations []string) (err error) {
			if len(locations) == 0 {
				locations = offloads(app.queues.Config())
			}
			if len(locations) == 0 {
				return misused(`no queue has an "offload"; name the directory or URL to sweep`)
			}
			for _, location := range locations {
				err = errors.Join(err, p.sweepOne(ctx, app, location, age))
			}
			return err
		}),
	}
	cmd.Flags().Func("older-than", "delete payloads that were stored more than `D` ago, such as 30d", assign(&age, parse.Duration))
	return cmd
}

func offloads(config queuemanager.Config) []string {
	locations := []string{config.Defaults.Offload}
	for _, queue := range config.Queues {
		locations = append(locations, queue.Offload)
	}
	slices.Sort(locations)
	return slices.DeleteFunc(slices.Compact(locations), func(location string) bool { return location == "" })
}

func (p *program) sweepOne(ctx context.Context, app *application, location string, age time.Duration) error {
	swept, err := app.queues.Sweep(ctx, location, age)
	if err != nil && swept.Blobs == 0 {
		return err
	}
	return errors.Join(err, p.out.result(
		map[string]any{"location": location, "deleted": swept.Blobs, "bytes": swept.Bytes},
		fmt.Sprintf("deleted %s (%s) from %s", count(swept.Blobs, "payload"), humanize.IBytes(uint64(swept.Bytes)), location)))
}
