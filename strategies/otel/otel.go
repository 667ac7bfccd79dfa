// Package otel is the strategy that carries an OpenTelemetry trace from a push to
// the job, and on to the tasks that the job pushes or adds as children.
package otel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/slmq"
)

// Strategy makes a producer's span for each task and a consumer's span for each
// run. Its name is "otel". The trace and its baggage travel in the task's metadata,
// in the W3C form. Give it to producers and workers alike.
func Strategy(provider trace.TracerProvider) events.Strategy {
	t := tracing{
		tracer:     provider.Tracer("github.com/slmq/go-slmq/strategies/otel"),
		propagator: propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}),
	}
	return events.NewStrategy("otel", func(bus *events.Bus) {
		bus.Push.On(t.push)
		bus.Pushed.On(t.pushed)
		bus.ProcessJob.On(t.process)
	})
}

type tracing struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

// push ends its span at once, because a child is sent later and by another process.
func (t tracing) push(ctx context.Context, e *events.Push) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = t.extract(ctx, e.Task) // the caller may have put a trace in the metadata
	}
	ctx, span := t.start(ctx, "create", trace.SpanKindProducer, e.Task)
	defer span.End()
	t.propagator.Inject(ctx, propagation.MapCarrier(e.Metadata))
}

func (t tracing) pushed(ctx context.Context, e *events.Pushed) {
	if e.Err != nil && !errors.Is(e.Err, slmq.ErrDuplicate) {
		_, span := t.start(t.extract(ctx, e.Task), "send", trace.SpanKindClient, e.Task)
		defer span.End()
		fail(span, e.Err)
	}
}

func (t tracing) process(_ context.Context, e *events.ProcessJob) {
	execute := e.Execute
	e.Execute = func(ctx context.Context) error {
		// A span in the worker's own context has nothing to do with this task.
		ctx = t.extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), e.Task)
		ctx, span := t.start(ctx, "process", trace.SpanKindConsumer, e.Task)
		defer span.End()
		span.SetAttributes(attribute.Int("slmq.attempt", e.Attempt))
		err := execute(ctx)
		if _, released := errors.AsType[*events.ReleaseError](err); released {
			span.SetAttributes(attribute.Bool("slmq.released", true))
		} else if err != nil {
			fail(span, err)
		}
		return err
	}
}

func (t tracing) extract(ctx context.Context, task events.Task) context.Context {
	return t.propagator.Extract(ctx, propagation.MapCarrier(task.Metadata))
}

// start follows the conventions for messaging spans.
func (t tracing) start(ctx context.Context, operation string, kind trace.SpanKind, task events.Task) (context.Context, trace.Span) {
	attributes := []attribute.KeyValue{
		attribute.String("messaging.system", "slmq"),
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.operation.type", operation),
		attribute.String("messaging.destination.name", task.Queue),
		attribute.String("slmq.job", task.Job),
	}
	if task.ID != "" { // a child gets its id when it joins its tree
		attributes = append(attributes, attribute.String("messaging.message.id", task.ID))
	}
	return t.tracer.Start(ctx, operation+" "+task.Queue, trace.WithSpanKind(kind), trace.WithAttributes(attributes...))
}

func fail(span trace.Span, err error) {
	span.RecordError(err)
	span.SetStatus(codes.Error, err.Error())
}
