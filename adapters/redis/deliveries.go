package redis

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
)

// claimedTasks is the part of an exchange's answer that has the tasks; see lua/request.lua.
type claimedTasks struct {
	ids, bodies []any
	batches     []any // pairs of a state and how many tasks had it
	payloads    []any // nil if none is large
	gone        []int // the positions of those that were taken away before their payloads were read
}

// readFields is HMGET as a script. An application's client may send a pipeline of plain reads to a replica that lags.
const readFields = `return redis.call('HMGET', KEYS[1], unpack(ARGV))`

// readPayloads reads the large payloads that a script has left out. A task may have been deleted since, or even
// pushed again, so a payload counts only if the state that is read after it still has the claim's token.
func (t *table) readPayloads(ctx context.Context, c *claimedTasks, token string) error {
	answers, err := t.broker.askQueues(ctx, []string{t.name}, func(pipe goredis.Pipeliner, in scope) {
		pipe.Do(ctx, slices.Concat([]any{"hmget", in.prefix + "payloads"}, c.ids)...)
		pipe.Eval(ctx, readFields, []string{in.root}, c.ids...)
	})
	if err != nil {
		return err
	}
	c.payloads = array(answers[0])
	for i, encoded := range array(answers[1]) {
		if s, err := decodeState(text(encoded)); err != nil || s.token != token {
			c.gone = append(c.gone, i)
		}
	}
	return nil
}

func (c *claimedTasks) deliveries(token string, now int64, length time.Duration) ([]*adapters.Delivery, error) {
	deliveries := make([]*adapters.Delivery, 0, len(c.ids))
	for batch := range slices.Chunk(c.batches, 2) {
		s, err := decodeState(text(batch[0]))
		if err != nil {
			return nil, err
		}
		for range number(batch[1]) {
			i := len(deliveries)
			l, b := &lease{id: text(c.ids[i]), token: token, order: i, plain: s.isPlain()}, decodeBody(text(c.bodies[i]))
			var payload string
			if c.payloads != nil {
				payload = text(c.payloads[i])
			}
			l.Message, l.Err = s.message(l.id, b, payload)
			l.Recovered, l.Lease, l.Receipt = s.mark == recovered, length, l
			l.Waited = time.Duration(max(now-s.dueTime(b), 1)) * time.Microsecond
			deliveries = append(deliveries, &l.Delivery)
		}
	}
	for _, i := range slices.Backward(c.gone) {
		deliveries = slices.Delete(deliveries, i, i+1)
	}
	return deliveries, nil
}
