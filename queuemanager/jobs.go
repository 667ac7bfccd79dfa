package queuemanager

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slmq/go-slmq/internal/support/externaljob"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

// JobConfig is the settings of a job. They win over those of its definition.
type JobConfig struct {
	// With one of these, a worker runs the job as a program or a POST.
	Command []string `yaml:"command"`
	HTTP    string   `yaml:"http"`

	// Warm keeps the command's processes alive between tasks. The next two replace them after a while.
	Warm          bool `yaml:"warm"`
	RecycleRuns   int  `yaml:"recycle-runs,positive"`
	RecycleMemory Size `yaml:"recycle-memory"`

	WholeTask    bool          `yaml:"whole-task"`             // POST the task as a warm process gets it, and not its payload alone
	StartTimeout time.Duration `yaml:"start-timeout,positive"` // for a warm process, or the server of an HTTP job

	Attempts int           `yaml:"attempts,positive"`
	RetryFor time.Duration `yaml:"retry-for,positive"` // in place of Attempts
	Timeout  time.Duration `yaml:"timeout,positive"`
	Backoff  time.Duration `yaml:"backoff,positive"`
	Priority *int          `yaml:"priority"`
	Profile  string        `yaml:"profile"`
	Limit    *LimitConfig  `yaml:"limit"`
	Batch    BatchConfig   `yaml:"batch"`
}

// BatchConfig is the settings of a [slmq.BatchJob].
type BatchConfig struct {
	Size int            `yaml:"size,positive"`
	Wait *time.Duration `yaml:"wait"`
}

// LimitConfig is a [slmq.Limit] as a file spells it.
type LimitConfig struct {
	Running int                    `yaml:"running,positive"`
	Rate    string                 `yaml:"rate"` // such as 100/m
	Per     string                 `yaml:"per"`  // "key", or empty
	Keys    map[string]LimitConfig `yaml:"keys"`
}

func (l LimitConfig) limit() (limit slmq.Limit, err error) {
	limit = slmq.Limit{Running: l.Running, PerKey: strings.EqualFold(l.Per, "key")}
	if l.Per != "" && !limit.PerKey {
		return limit, errors.New(`"per" can only be "key"; a period goes in "rate", such as 100/m`)
	}
	if l.Rate != "" {
		if limit.Starts, limit.Period, err = parse.Rate(l.Rate); err != nil {
			return limit, err
		}
	}
	for key, own := range l.Keys {
		if limit.Keys == nil {
			limit.Keys = map[string]slmq.Limit{}
		}
		if limit.Keys[key], err = own.limit(); err != nil {
			return limit, fmt.Errorf("key %q: %w", key, err)
		}
	}
	return limit, nil
}

func (j JobConfig) external() externaljob.Spec {
	return externaljob.Spec{
		Command: j.Command, URL: j.HTTP, WholeTask: j.WholeTask, StartTimeout: j.StartTimeout,
		Warm: j.Warm, RecycleRuns: j.RecycleRuns, RecycleMemory: int64(j.RecycleMemory),
	}
}

func (j JobConfig) options() (options []slmq.Option, err error) {
	if err := j.external().Check(); err != nil {
		return nil, err
	}
	if j.Attempts != 0 && j.RetryFor != 0 {
		return nil, errors.New(`give "attempts" or "retry-for", not both`)
	}
	add := func(set bool, option slmq.Option) {
		if set {
			options = append(options, option)
		}
	}
	add(j.Attempts != 0, slmq.Attempts(j.Attempts))
	add(j.RetryFor != 0, slmq.RetryFor(j.RetryFor))
	add(j.Timeout != 0, slmq.Timeout(j.Timeout))
	add(j.Backoff != 0, slmq.Backoff(j.Backoff))
	add(j.Profile != "", slmq.Profile(j.Profile))
	add(j.Batch.Size != 0, slmq.BatchSize(j.Batch.Size))
	if j.Batch.Wait != nil {
		options = append(options, slmq.BatchWait(*j.Batch.Wait))
	}
	if j.Priority != nil {
		options = append(options, slmq.Priority(*j.Priority))
	}
	if j.Limit != nil {
		limit, err := j.Limit.limit()
		if err != nil {
			return nil, fmt.Errorf("limit: %w", err)
		}
		options = append(options, limit)
	}
	return options, nil
}

func (q QueueConfig) options() ([]slmq.Option, error) {
	return JobConfig{
		Attempts: q.Attempts, RetryFor: q.RetryFor, Timeout: q.Timeout, Backoff: q.Backoff,
		Priority: q.Priority, Profile: q.Profile, Limit: q.Limit,
	}.options()
}
