package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// copyPauses pauses the queues whose brokers could not keep that themselves.
func (c *copier) copyPauses(ctx context.Context, keys []adapters.Key) error {
	for _, key := range keys {
		if err := c.pause(ctx, strings.TrimPrefix(key.Part, pausePrefix)); err != nil {
			return err
		}
	}
	return nil
}

// copyUsage keeps the starts that count against rates. What was running has stopped, and
// the tasks that a limit held back have records of their own.
func (c *copier) copyUsage(ctx context.Context, keys []adapters.Key) error {
	records, err := c.Source.Records(ctx, keys)
	if err != nil {
		return err
	}
	byScope := map[string]limits.Usage{}
	for i, record := range records {
		var old struct {
			Starts []struct {
				N     int   `json:"n"`
				Until int64 `json:"until"`
			} `json:"starts"`
		}
		data, ok := bytes.CutPrefix(record.Value, []byte("limits/1 "))
		if !ok {
			continue
		}
		if err := json.Unmarshal(data, &old); err != nil {
			c.skip(keys[i], err)
			continue
		}
		var usage limits.Usage
		for _, s := range old.Starts {
			usage.Starts = append(usage.Starts, limits.Starts{Count: s.N, Until: s.Until})
		}
		if usage.Expiry() > c.now.UnixMicro() {
			byScope[keys[i].Name] = usage
		}
	}
	return c.Target.SetUsage(ctx, byScope)
}
