package otel_test

import (
	global "go.opentelemetry.io/otel"
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/strategies/otel"
)

func Example() {
	provider := global.GetTracerProvider() // or one from the SDK, with the exporter of your choice
	app := fx.Options(slmqfx.Module, slmqfx.Strategy(otel.Strategy(provider)))
	fx.New(app).Run()
}
