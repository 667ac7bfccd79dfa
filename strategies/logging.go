package strategies

import (
	"context"
	"math"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slmq/go-slmq/events"
)

// Logging ("logging") logs burials as errors, retries as warnings, the
// closing report as information, and successes at the debug level.
func Logging(log *zap.Logger) events.Strategy {
	log = log.WithOptions(zap.AddStacktrace(zap.DPanicLevel)) // the worker's stack says nothing of a job's error
	return events.NewStrategy("logging", func(bus *events.Bus) {
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) { logOutcome(log, e) })
		bus.Finish.On(func(_ context.Context, e *events.Finish) { log.Info("worker stopped", zap.String("reason", e.Reason)) })
		bus.ProcessState.OnPriority(math.MinInt+1, func(_ context.Context, e *events.ProcessState) {
			for _, line := range e.Lines {
				log.Info(line)
			}
		})
	})
}

func logOutcome(log *zap.Logger, e *events.JobProcessed) {
	level, text := describeOutcome(e)
	entry := log.Check(level, text)
	if entry == nil {
		return
	}
	fields := []zap.Field{
		zap.String("queue", e.Queue), zap.String("job", e.Job), zap.String("id", e.ID),
		zap.Int("attempt", e.Attempt), zap.Duration("took", e.Duration),
	}
	if e.RetryFor > 0 {
		fields = append(fields, zap.Duration("retrying", e.Retrying.Round(time.Millisecond)), zap.Duration("retry_for", e.RetryFor))
	}
	if e.Delay > 0 {
		fields = append(fields, zap.Duration("delay", e.Delay.Round(time.Millisecond)))
	}
	entry.Write(append(fields, zap.Error(e.Err))...)
}

func describeOutcome(e *events.JobProcessed) (zapcore.Level, string) {
	switch {
	case e.Status == events.JobStatusSuccess:
		return zap.DebugLevel, "task done"
	case e.Status == events.JobStatusFailure:
		return zap.ErrorLevel, "task buried"
	case !e.Released:
		return zap.WarnLevel, "task failed, and will be retried"
	case e.Err != nil:
		return zap.InfoLevel, "task handed back, with no attempt used"
	default:
		return zap.DebugLevel, "task released"
	}
}
