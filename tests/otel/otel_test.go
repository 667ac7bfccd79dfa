package otel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies/otel"
)

func setUp(t *testing.T, url string, plugins ...adapters.Adapter) (*rig.Rig, trace.Tracer, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	options := queuemanager.Options{Adapters: plugins, Strategies: []events.Strategy{otel.Strategy(provider)}}
	return rig.New(t, queuemanager.Config{URL: url}, options), provider.Tracer("test"), spans
}

// label is a span's name, followed by its job if it has one.
func label(span sdktrace.ReadOnlySpan) string {
	for _, attribute := range span.Attributes() {
		if attribute.Key == "slmq.job" {
			return span.Name() + "/" + attribute.Value.AsString()
		}
	}
	return span.Name()
}

// expectSpans compares the ended spans, each written with its parent.
func expectSpans(t *testing.T, spans *tracetest.SpanRecorder, want ...string) {
	t.Helper()
	names := map[trace.SpanID]string{}
	for _, span := range spans.Ended() {
		names[span.SpanContext().SpanID()] = label(span)
	}
	var got []string
	for _, span := range spans.Ended() {
		line := fmt.Sprint(names[span.Parent().SpanID()], " > ", label(span))
		if span.Status().Code == codes.Error {
			line += " failed"
		}
		got = append(got, line)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTheTraceReachesEveryTaskOfATree(t *testing.T) {
	t.Parallel()
	r, tracer, spans := setUp(t, rig.SQLite(t))
	ctx, request := tracer.Start(t.Context(), "request")
	id, err := r.Pusher().Queue("q").Push(ctx, "root", nil, slmq.Children(slmq.NewTask("child", nil, slmq.Backoff(time.Millisecond))))
	expect.NoError(t, err)
	request.End()

	r.Start(slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, _ slmq.RawPayload) error {
		switch run := slmq.Current(ctx); {
		case run.ID() == id:
			return run.AddChildren(ctx, slmq.NewTask("added", nil))
		case run.Job() == "child" && run.Attempt() == 1:
			return errors.New("not yet")
		}
		return nil
	})), "q")
	_, err = r.Pusher().Queue("q").Wait(t.Context(), id)
	expect.NoError(t, err)
	expectSpans(t, spans, " > request", "request > create q/root", "request > create q/child",
		"create q/root > process q/root", "process q/root > create q/added", "create q/added > process q/added",
		"create q/child > process q/child failed", "create q/child > process q/child")
}

func TestAFailedPushIsInTheTrace(t *testing.T) {
	t.Parallel()
	broker := &rig.Faulty{}
	broker.Fail(errors.New("refused"))
	r, _, spans := setUp(t, broker.Schemes()[0]+":", broker)
	if _, err := r.Pusher().Queue("q").Push(t.Context(), "job", nil); err == nil {
		t.Fatal("the push succeeded")
	}
	expectSpans(t, spans, " > create q/job", "create q/job > send q/job failed")
}
