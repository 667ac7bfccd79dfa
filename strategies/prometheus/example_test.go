package prometheus_test

import (
	"net/http"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/strategies/prometheus"
)

func Example() {
	metrics := prometheus.New()
	app := fx.Options(
		slmqfx.Module,
		slmqfx.Strategy(metrics),
		fx.Invoke(func(mux *http.ServeMux, manager *queuemanager.Manager) {
			mux.Handle("/slmq/", http.StripPrefix("/slmq", metrics.Handler(manager)))
		}),
	)
	fx.New(app, fx.Provide(http.NewServeMux)).Run()
}
