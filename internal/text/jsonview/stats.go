package jsonview

import (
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
	Paused   bool                       `json:"paused"`
	Profiles map[string]adapters.Counts `json:"profiles,omitempty"`
	Workers  []inspect.Worker           `json:"workers,omitzero"`
}

// NewStats returns the object of a queue's stats.
func NewStats(name string, stats inspect.Stats) Stats {
	known := func(status adapters.Status) *int64 {
		if n, ok := stats.Counts[status]; ok {
			return &n
		}
		return nil
	}
	return Stats{
		name, known(adapters.Pending), known(adapters.Waiting), known(adapters.Running),
		known(adapters.Success), known(adapters.Finished), known(adapters.Failed),
		stats.Oldest.Round(time.Millisecond).Seconds(), stats.Paused, stats.Profiles, stats.Workers,
	}
}
