// Signup is a web application whose tasks commit with its own transactions. A user's row and the
// task that welcomes them both exist or neither does, and the welcome credit is given exactly once.
//
//	DATABASE_URL=postgres://localhost/app go run ./examples/signup
//	curl -d email=ann@example.com localhost:8080/signup
//	curl localhost:8080/users/1
package main

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmqfx"
)

func main() {
	fx.New(application(os.Getenv("DATABASE_URL"), cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"))).Run()
}

func application(databaseURL, address string) fx.Option {
	return fx.Options(
		fx.Provide(func(life fx.Lifecycle) (*pgxpool.Pool, error) { return openDatabase(life, databaseURL) }),

		slmqfx.Module,
		slmqfx.Adapter(func(pool *pgxpool.Pool) postgres.Adapter { return postgres.Adapter{Pool: pool} }),
		slmqfx.Config(queuemanager.Config{URL: "postgres:"}),

		slmqfx.Job(Welcome, NewWelcome),
		slmqfx.Job(SendEmail, NewSendEmail),
		slmqfx.Worker("users"),
		fx.Provide(NewSite),
		fx.Invoke(func(life fx.Lifecycle, site *Site) { serve(life, address, site) }),
	)
}

const tables = `CREATE TABLE IF NOT EXISTS users (
	id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	email  text NOT NULL UNIQUE,
	credit int NOT NULL DEFAULT 0
)`

func openDatabase(life fx.Lifecycle, url string) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		return nil, err
	}
	life.Append(fx.StartStopHook(func(ctx context.Context) error {
		_, err := pool.Exec(ctx, tables)
		return err
	}, pool.Close))
	return pool, nil
}

func serve(life fx.Lifecycle, address string, site *Site) {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /signup", site.signUp)
	routes.HandleFunc("GET /users/{id}", site.showUser)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	life.Append(fx.StartStopHook(func() error {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			go func() { _ = server.Serve(listener) }() // it returns at the shutdown
		}
		return err
	}, server.Shutdown))
}
