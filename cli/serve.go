package cli

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/serve"
)

// tokenVariable is no flag, because anyone on a machine can read a process's flags.
const tokenVariable = "SLMQ_SERVE_TOKEN"

func (p *program) serve() *cobra.Command {
	// A token from a file often ends in a line feed, which no header can carry.
	address, options := serve.DefaultAddress, serve.Options{Token: strings.TrimSpace(os.Getenv(tokenVariable))}
	cmd := &cobra.Command{
		Use:   "serve [QUEUE...]",
		Short: "Serve the HTTP API, for programs in any language",
		Long: `Serve the HTTP API, and print its URL. Through it programs push tasks, wait for them
and cancel them, and an autoscaler reads /metrics. /openapi.yaml describes it.

It serves the queues given, or else all. Any address but loopback, a --host and a
proxy each need a bearer token, in the variable ` + tokenVariable + `.`,
		Example: `  slmq serve
  curl localhost:8078/queues/mail/tasks -d '{"job": "send", "payload": {"to": "ann"}}'`,
		Args:              arguments(0, -1),
		ValidArgsFunction: p.completeQueues,
		RunE: func(cmd *cobra.Command, queues []string) error {
			options.Queues = queues
			return p.serveAPI(cmd.Context(), address, options)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("listen", "listen on `ADDR` (default "+address+")", assign(&address, listenAddress))
	flags.StringArrayVar(&options.Hosts, "host", nil, "also answer to the host `NAME`, as behind a proxy; may be repeated")
	flags.Func("max-body", "refuse a push of more than `SIZE` (default 16MiB)", assign(&options.MaxBody, bodySize))
	flags.Func("idempotency-for", "remember an Idempotency-Key for `D` (default 24h)", assign(&options.IdempotencyFor, keyPeriod))
	return cmd
}

func bodySize(text string) (int64, error) {
	size, err := parse.Size(text)
	if err == nil && (size == 0 || size > 1<<30) {
		err = errors.New("it must be from 1 byte to 1GiB")
	}
	return int64(size), err
}

func keyPeriod(text string) (time.Duration, error) {
	period, err := parse.Duration(text)
	if err == nil && (period < time.Second || period > 365*24*time.Hour) {
		err = errors.New("it must be from a second to 365 days")
	}
	return period, err
}

func (p *program) serveAPI(ctx context.Context, address string, options serve.Options) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	app, err := p.open(pushing)
	if err != nil {
		return err
	}
	defer app.close()
	// A mistake in the configuration shows now, and not at some client's first request.
	queues := options.Queues
	if len(queues) == 0 && len(app.queues.Config().Queues) > 0 {
		queues, _ = app.queues.Queues(ctx) // no broker is asked
	}
	for _, name := range queues {
		if _, err := app.queues.Resolve(name); err != nil {
			return err
		}
	}

	options.Logger = app.log
	server, err := serve.Listen(address, app.queues, options)
	if errors.Is(err, serve.ErrNoToken) {
		return misused("%w; set it in %s", err, tokenVariable)
	} else if err != nil {
		return err
	}
	if err := p.announce(server.URL()); err != nil {
		return err
	}
	return server.Serve(ctx)
}
