package strategies

import (
	"context"
	"time"
)

// every calls do at each interval, until the context ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	ticks := time.Tick(interval)
	for {
		select {
		case <-ticks:
			do()
		case <-ctx.Done():
			return
		}
	}
}
