package redis

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// relist is how often a queue in use is added to the catalog again. In a Cluster
// the catalog's node can restart empty while the queue's does not.
const relist = 30 * time.Second

// enlistWait is how long a call waits for the catalog, whose node may hang while the queue's does not.
const enlistWait = time.Second

func (b *broker) catalogScope() scope {
	return scope{prefix: b.prefix + "{catalog}:", root: b.prefix + "{catalog}:queues"}
}

// Queues implements [adapters.Catalog].
func (b *broker) Queues(ctx context.Context) ([]string, error) {
	reply, err := b.run(ctx, &b.catalog, b.catalogScope().args(0))
	names := texts(reply)
	slices.Sort(names)
	return names, err
}

// noteWrite follows a script that has lua/signals.lua. It sees to the catalog, for a queue
// in use if one is named, and returns the queues whose outboxes have entries.
func (b *broker) noteWrite(ctx context.Context, used string, reply any) (busy []string) {
	var created, sending []any
	if lists := array(array(reply)[0]); lists != nil {
		created, sending = array(lists[0]), array(lists[1])
	}
	for _, name := range created {
		b.enlist(ctx, unescape(text(name)))
	}
	if used != "" {
		b.keepListed(ctx, used, false)
	}
	for _, name := range sending {
		busy = append(busy, unescape(text(name)))
	}
	return busy
}

// keepListed follows a push or a claim, which tells whether it found the queue new.
func (b *broker) keepListed(ctx context.Context, queue string, created bool) {
	listed, ok := b.listed.Load(queue)
	if created || !ok || time.Since(listed.(time.Time)) > relist {
		b.enlist(ctx, queue)
	}
}

// keepAllListed comes before tasks are added to other queues, so that they can be located.
func (b *broker) keepAllListed(ctx context.Context, queues []string) {
	for _, queue := range queues {
		b.keepListed(ctx, queue, false)
	}
}

// enlist adds a queue to the catalog. That is in another slot, and no reason
// to fail a call: the next one tries again.
func (b *broker) enlist(ctx context.Context, queue string) {
	b.listed.Store(queue, time.Now()) // no other call waits meanwhile
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(b.outboxes.life, relist)
		defer cancel()
		if _, err := b.run(ctx, &b.catalog, append(b.catalogScope().args(1), queue)); err != nil {
			b.listed.Delete(queue)
		}
	}()
	select {
	case <-done:
	case <-time.After(enlistWait):
	case <-ctx.Done():
	}
}

// Locate implements [adapters.Store].
func (b *broker) Locate(ctx context.Context, ids []string) ([]string, error) {
	queues, err := b.Queues(ctx)
	if err != nil {
		return nil, err
	}
	answers, err := b.askQueues(ctx, queues, func(pipe goredis.Pipeliner, in scope) {
		args := []any{"hmget", in.root}
		for _, id := range ids {
			args = append(args, id)
		}
		pipe.Do(ctx, args...)
	})
	located := make([]string, len(ids))
	for n, states := range answers {
		for i, state := range array(states) {
			if state != nil && ids[i] != "" {
				located[i] = queues[n]
			}
		}
	}
	return located, err
}

// askQueues sends some commands to each queue, all together. With an error it returns the answers that it has got.
func (b *broker) askQueues(ctx context.Context, queues []string, ask func(goredis.Pipeliner, scope)) ([]any, error) {
	if len(queues) == 0 {
		return nil, nil
	}
	client, err := b.server.client(ctx)
	if err != nil {
		return nil, b.explain(err, false)
	}
	done := make(chan []goredis.Cmder, 1)
	err = b.await(ctx, func() error {
		commands, err := client.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
			for _, queue := range queues {
				ask(pipe, b.queueScope(queue))
			}
			return nil
		})
		done <- commands
		return err
	})
	var answers []any
	if len(done) > 0 {
		for _, command := range <-done {
			answers = append(answers, command.(*goredis.Cmd).Val())
		}
	}
	if err != nil {
		err = b.explain(err, true)
		b.server.failed(err)
	}
	return answers, err
}
