// Package offload lets a queue carry payloads that its broker cannot: they go to
// a blob store, and a reference travels in their place.
//
// A blob is deleted only when it is sure that no task needs it. In doubt it
// stays, for a sweep.
package offload

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/blobs"
)

// MaxPayload is the largest payload that can be offloaded.
const MaxPayload = 256 << 20

// tidyTimeout bounds how long a slow blob store holds up a call that has already
// done its work.
const tidyTimeout = 2 * time.Second

type driver struct {
	adapters.Driver
	adapters.Inspector

	store blobs.Store
	queue string

	inner  adapters.Capabilities
	proven atomic.Int64 // a size of payload that the broker is known to take
}

// Wrap returns a driver that offloads what is too large for the inner one.
//
// Queue goes into the names of the blobs, as a hash. The broker's URL with the queue's name there will do.
func Wrap(inner adapters.Driver, store blobs.Store, queue string) adapters.Driver {
	d := &driver{Driver: inner, Inspector: adapters.Inspect(inner), store: store, queue: queue, inner: inner.Capabilities()}
	d.inner.MaxPayload = cmp.Or(d.inner.MaxPayload, adapters.MaxPayload)
	d.proven.Store(assumedToFit)
	return d
}

func (d *driver) Capabilities() adapters.Capabilities {
	capabilities := d.inner
	capabilities.MaxPayload = MaxPayload
	return capabilities
}

func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	reply, err := d.Driver.Exchange(ctx, settles, claim)
	for _, delivery := range reply.Deliveries {
		if reference := delivery.Blob; reference != "" {
			delivery.Load = func(ctx context.Context) ([]byte, error) { return d.load(ctx, reference) }
		}
	}
	if err != nil {
		return reply, err
	}

	var spent blobNames
	for i, s := range settles {
		if s.Verb == adapters.Done && !s.Moved && batch.At(reply.Errors, i) == nil {
			spent.add(s.Delivery.Message)
		}
	}
	d.tidy(ctx, spent...)
	return reply, nil
}

// tidy deletes blobs that nothing needs. One that stays costs only space.
func (d *driver) tidy(ctx context.Context, names ...string) {
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	var deletes sync.WaitGroup
	for _, name := range names {
		deletes.Go(func() { _ = d.store.Delete(ctx, name) })
	}
	deletes.Wait()
}
