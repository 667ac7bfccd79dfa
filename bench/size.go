package main

import (
	"time"

	"github.com/slmq/go-slmq/bench/internal/systems"
)

// sizes measures what the broker holds for each task, while all wait and when all have finished.
func sizes(t *trial) (figures, error) { return t.sizesAfter((*trial).fill) }

// loneSizes pushes one task at a time, so that none shares anything with a batch.
func loneSizes(t *trial) (figures, error) { return t.sizesAfter(push) }

func (t *trial) sizesAfter(fill func(*trial) (figures, error)) (figures, error) {
	t.WarmUp = 0 // its tasks would be counted
	began := time.Now()
	empty, err := systems.StoredBytes(t.ctx, t.Broker, t.Address)
	if err != nil {
		return nil, err
	}
	measured := figures{}
	for _, step := range []struct {
		do     func(*trial) (figures, error)
		metric metric
	}{{fill, waitingSize}, {work, finishedSize}} {
		if _, err := step.do(t); err != nil {
			return nil, err
		}
		stored, err := systems.StoredBytes(t.ctx, t.Broker, t.Address)
		if err != nil {
			return nil, err
		}
		measured[step.metric] = float64(stored-empty) / float64(t.Tasks)
	}
	measured[seconds] = time.Since(began).Seconds()
	return measured, nil
}
