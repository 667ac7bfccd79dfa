package systems

import (
	"context"
	"encoding/base64"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// Slmq is slmq with its default settings, but for those that the load names.
type Slmq struct {
	load.Spec
	manager *queuemanager.Manager
	job     slmq.Definition[load.Letter]
	queues  []string
}

// URL returns slmq's name for a broker at an address.
func URL(broker, address string) string {
	if broker == "postgres" {
		return testserver.PostgresURL(address)
	}
	return map[string]string{"redis": "redis://", "sqlite": "sqlite:", "beanstalkd": "beanstalk://"}[broker] + address
}

// OpenSlmq is [Open] for a caller that outlives the broker.
func OpenSlmq(spec load.Spec) (*Slmq, error) {
	var options []slmq.Option
	if spec.Failing {
		options = append(options, slmq.Backoff(time.Millisecond))
	}
	if spec.Running > 0 {
		options = append(options, slmq.Limit{Running: spec.Running, PerKey: spec.Keys > 0})
	}
	if spec.BatchJob > 0 {
		options = append(options, slmq.BatchSize(spec.BatchJob))
	}
	s := &Slmq{Spec: spec, job: slmq.Define[load.Letter](Job, options...), queues: []string{Queue}}
	for i := 1; i < spec.Queues; i++ {
		s.queues = append(s.queues, Queue+strconv.Itoa(i))
	}
	config := queuemanager.Config{URL: URL(spec.Broker, spec.Address), Store: spec.Store}
	config.Defaults.Concurrency = spec.Concurrency
	if spec.HeldKeys > 0 && !spec.Work {
		config.Defaults.Concurrency = 128 // for the worker of holdKeysBack
	}
	config.Defaults.Fair = new(spec.FairKeys > 0)
	if spec.Encrypted {
		config.Defaults.Encrypt = &queuemanager.EncryptConfig{Keys: []string{base64.StdEncoding.EncodeToString(make([]byte, encryption.KeySize))}}
	}
	config.Defaults.Offload = spec.Blobs
	if spec.Outbox {
		config.Defaults.Outbox = URL("postgres", spec.Database)
	}
	if spec.Spool != "" {
		config.Defaults.Fallback = URL("sqlite", spec.Spool)
	}
	if spec.Keep {
		config.Defaults.History = queuemanager.HistoryConfig{Count: 2 * spec.Tasks, Bytes: 1 << 40}
	}
	if spec.Prefetch > 0 {
		config.Defaults.Prefetch = &spec.Prefetch
	}
	var err error
	s.manager, err = queuemanager.New(config, queuemanager.Options{
		Adapters: []adapters.Adapter{sqlite.Adapter{}, postgres.Adapter{}, redis.Adapter{}, beanstalk.Adapter{}},
	})
	return s, err
}

// Close ends the connections.
func (s *Slmq) Close() error { return s.manager.Close() }

func (s *Slmq) stats(ctx context.Context, name string) (inspect.Stats, error) {
	queue, err := inspect.New(s.manager).Queue(name)
	if err != nil {
		return inspect.Stats{}, err
	}
	return queue.Stats(ctx)
}

// CountFinished implements [load.Keeper].
func (s *Slmq) CountFinished(ctx context.Context) (int, error) {
	stats, err := s.stats(ctx, Queue)
	return int(stats.Counts[slmq.StatusFinished]), err
}

// Count implements [load.System].
func (s *Slmq) Count(ctx context.Context) (counts load.Counts, err error) {
	for _, name := range s.queues {
		stats, err := s.stats(ctx, name)
		if err != nil {
			return counts, err
		}
		n := stats.Counts
		counts.Queued += int(n[slmq.StatusPending] + n[slmq.StatusWaiting] + n[slmq.StatusSuccess] + n[slmq.StatusFailed])
		counts.Running += int(n[slmq.StatusRunning])
	}
	counts.Queued -= s.HeldKeys
	return counts, nil
}
