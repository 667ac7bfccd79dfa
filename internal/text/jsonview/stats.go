package jsonview

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// Stats is a queue's stats in JSON. It leaves out what the broker cannot tell.
type Stats struct {
	Queue    string                     `json:"queue"`
	Pending  *int64                     `json:"pending,omitempty"`
	Waiting  *int64                     `json:"waiting,omitempty"`
	Running  *int64                     `json:"running,omitempty"`
	Success  *int64                     `json:"success,omitempty"`
	Finished *int64                     `json:"finished,omitempty"`
	Failed   *int64                     `json:"failed,omitempty"`
	Oldest   float64                    `json:"oldest_seconds,omitempty"`
	Paused   *bool                      `json:"paused,omitempty"`
	Profiles map[string]adapters.Counts `json:"profiles,omitempty"`
	Workers  []inspect.Worker           `json:"workers,omitzero"`

	Estimated        bool     `json:"estimated,omitempty"`
	UnservedProfiles []string `json:"unserved_profiles,omitempty"`
	Spooled          int64    `json:"spooled,omitempty"`
	SpoolRefused     int64    `json:"spool_refused,omitempty"`

	// The caller sets these.
	Backlog *inspect.Backlog `json:"backlog,omitempty"`
	Error   string           `json:"error,omitempty"`
}

// ReadStats reads what [Stats] is made of, as far as it can. The backlog is nil if it is unknown.
func ReadStats(ctx context.Context, q *inspect.Queue) (inspect.Stats, *inspect.Backlog, error) {
	stats, err := q.Stats(ctx)
	if err != nil {
		return stats, nil, err
	}
	backlog, err := q.BacklogOf(ctx, stats.Stats)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return stats, nil, nil
	case err != nil:
		return stats, nil, err
	}
	return stats, &backlog, nil
}

// NewStats returns the object of a queue's stats.
func NewStats(name string, stats inspect.Stats) Stats {
	known := func(status adapters.Status) *int64 {
		if n, ok := stats.Counts[status]; ok {
			return &n
		}
		return nil
	}
	object := Stats{
		Queue: name, Pending: known(adapters.Pending), Waiting: known(adapters.Waiting), Running: known(adapters.Running),
		Success: known(adapters.Success), Finished: known(adapters.Finished), Failed: known(adapters.Failed),
		Oldest: stats.Oldest.Round(time.Millisecond).Seconds(), Profiles: stats.Profiles, Workers: stats.Workers,
		UnservedProfiles: stats.UnservedProfiles(), Spooled: stats.Spooled, SpoolRefused: stats.SpoolRefused, Estimated: stats.Estimated,
	}
	if stats.Counts != nil {
		object.Paused = &stats.Paused
	}
	return object
}
