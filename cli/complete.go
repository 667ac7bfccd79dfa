package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// offer gives the shell the values of a flag.
func offer[S ~string](cmd *cobra.Command, flag string, values ...S) {
	var words []string
	for _, value := range values {
		words = append(words, string(value))
	}
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// completeQueue completes a command whose first argument is a queue.
func (p *program) completeQueue(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return p.completeQueues(cmd, args, typed)
}

// completeQueues completes a command whose arguments are all queues.
func (p *program) completeQueues(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	if app, err := p.open(inspecting); err == nil {
		defer app.close()
		names, _ = app.queues.Queues(ctx) // a shell has no use for an error
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || slices.Contains(args, name) || plain(name) != name
	}), cobra.ShellCompDirectiveNoFileComp
}
