package protocol

import (
	"context"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// Fact is a named text. Its name is spelled as the end of a header's.
type Fact struct{ Name, Value string }

// Facts returns the facts of a job's context, and none outside a job.
func Facts(ctx context.Context) []Fact {
	run := slmq.Current(ctx)
	if run == nil {
		return nil
	}
	facts := []Fact{{"Id", run.ID()}, {"Job", run.Job()}, {"Queue", run.Queue().Name()}, {"Attempt", strconv.Itoa(run.Attempt())}}
	if key := run.Options().Key; key != "" {
		facts = append(facts, Fact{"Key", key})
	}
	if tick, ok := schedules.Tick(ctx); ok {
		facts = append(facts, Fact{"Tick", tick.Format(time.RFC3339Nano)})
	}
	return facts
}
