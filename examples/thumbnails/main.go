// Thumbnails is a web application that makes several sizes of an uploaded image
// in the background, and shows how far it is.
//
//	go run -C examples/thumbnails .
//	SLMQ_URL=redis://localhost:6379 go run -C examples/thumbnails .
//	SLMQ_URL=beanstalk://localhost:11300 SLMQ_STORE=sqlite:store.db go run -C examples/thumbnails .
package main

import (
	"context"
	"flag"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/slmqfx"
)

// App is everything but the server and the worker.
var App = fx.Options(
	slmqfx.Module,
	slmqfx.Adapter(sqlite.Adapter{}),
	slmqfx.Adapter(redis.Adapter{}),
	slmqfx.Adapter(beanstalk.Adapter{}),
	slmqfx.Adapter(sqs.Adapter{}),
	slmqfx.Job(Examine, NewExamine),
	slmqfx.Job(Resize, NewResize),
	fx.Provide(NewController),
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	dir := flag.String("dir", "thumbnails", "where the images are kept")
	flag.Parse()

	fx.New(
		App,
		slmqfx.Worker(queue),
		fx.Provide(zap.NewDevelopment, func() (*os.Root, error) { return openImages(*dir) }),
		fx.Invoke(func(l fx.Lifecycle, c *Controller, log *zap.Logger) { serve(l, *address, c, log) }),
		fx.WithLogger(func(log *zap.Logger) fxevent.Logger {
			return &fxevent.ZapLogger{Logger: log.WithOptions(zap.IncreaseLevel(zap.WarnLevel))}
		}),
	).Run()
}

func openImages(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

func serve(lifecycle fx.Lifecycle, address string, handler http.Handler, log *zap.Logger) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	lifecycle.Append(fx.Hook{
		OnStart: func(context.Context) error {
			listener, err := net.Listen("tcp", address)
			if err == nil {
				log.Info("open http://" + listener.Addr().String())
				go func() { _ = server.Serve(listener) }() // it returns when the server is shut down
			}
			return err
		},
		OnStop: server.Shutdown,
	})
}
