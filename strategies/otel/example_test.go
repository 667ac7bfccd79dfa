package otel_test

import (
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/strategies/otel"
)

func Example() {
	provider := sdktrace.NewTracerProvider() // with the exporter of your choice
	app := fx.Options(slmqfx.Module, slmqfx.Strategy(otel.Strategy(provider)))
	fx.New(app).Run()
}
