package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
)

// passwordVariable is no flag, because anyone on a machine can read a process's flags.
const passwordVariable = "SLMQ_DASHBOARD_PASSWORD"

func (p *program) dashboard() *cobra.Command {
	address, options := dashboard.DefaultAddress, dashboard.Options{Password: os.Getenv(passwordVariable)}
	cmd := &cobra.Command{
		Use:   "dashboard [QUEUE...]",
		Short: "Serve the web dashboard",
		Long: `Serve the web dashboard, and print its URL. It shows the queues given, or else all.
Any address but loopback, a --host and a proxy each need a password, in the
variable ` + passwordVariable + `.`,
		Example: `  slmq dashboard
  slmq dashboard --read-only --listen 127.0.0.1:9000`,
		Args:              arguments(0, -1),
		ValidArgsFunction: p.completeQueues,
		RunE: p.inspecting(func(ctx context.Context, app *application, queues []string) error {
			options.Queues, options.Logger = queues, app.log
			return p.serveDashboard(ctx, inspect.New(app.queues), address, options)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("listen", "listen on `ADDR` (default "+address+")", assign(&address, listenAddress))
	flags.BoolVar(&options.ReadOnly, "read-only", false, "offer and accept no change")
	flags.StringArrayVar(&options.Hosts, "host", nil, "also answer to the host `NAME`, as behind a proxy; may be repeated")
	return cmd
}

func (p *program) serveDashboard(ctx context.Context, inspector *inspect.Inspector, address string, options dashboard.Options) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	for _, name := range options.Queues {
		if _, err := inspector.Queue(name); err != nil {
			return err
		}
	}
	server, err := dashboard.Listen(address, inspector, options)
	if errors.Is(err, dashboard.ErrNoPassword) {
		return misused("%w; set it in %s", err, passwordVariable)
	} else if err != nil {
		return err
	}
	if err := p.announce(server.URL()); err != nil {
		return err
	}
	return server.Serve(ctx)
}

// announce prints the URL of a server at once, for whoever waits to connect.
func (p *program) announce(url string) error {
	return errors.Join(p.out.result(map[string]string{"url": url}, url), p.out.Flush())
}
