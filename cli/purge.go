package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

func (p *program) purge() *cobra.Command {
	var yes bool
	bulk := &bulkCommand{program: p, change: adapters.Change{Action: adapters.Delete}}
	cmd := &cobra.Command{
		Use:   "purge QUEUE",
		Short: "Delete every task of a queue, or those that match",
		Long: `Delete every task of a queue for good, or those that the filters select, with their
descendants. It counts them and asks first, and needs --yes when there is no
terminal to ask at.`,
		Example: `  slmq purge mail --status failed
  slmq purge mail --cause 3f9a1c07be42 --dry-run
  slmq purge scratch --yes`,
		Args:              arguments(1, 1),
		ValidArgsFunction: p.completeQueue,
		RunE: p.onQueue(func(ctx context.Context, q *inspect.Queue, _ []string) error {
			if !yes && !bulk.dryRun && !isTerminal(os.Stdin) {
				return misused("purge deletes tasks for good, and there is no terminal to ask at; add --yes, or --dry-run to count them")
			}
			return bulk.run(ctx, q, !yes)
		}),
	}
	bulk.addFlags(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}
