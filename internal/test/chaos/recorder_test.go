//go:build unix

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// holdKey is the metadata that tells a job which delivery it runs, since a worker
// that has lost a task may be given it again.
const holdKey = "hold"

// recorder stands between a worker and the top of its queue's drivers, and notes
// when each delivery begins and whether its outcome was confirmed.
type recorder struct {
	adapters.Driver
	adapters.Inspector
	app   *app
	queue string
	holds atomic.Int64
}

func (w *recorder) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	asked := now()
	reply, err := w.Driver.Exchange(ctx, settles, claim)
	for i, s := range settles {
		if e := eventOf(s, cmp.Or(err, batch.At(reply.Errors, i))); e != "" {
			w.app.write(entry{Event: e, Hold: s.Delivery.Metadata[holdKey]})
		}
	}
	for _, d := range reply.Deliveries {
		metadata := map[string]string{}
		maps.Copy(metadata, d.Metadata)
		metadata[holdKey] = fmt.Sprint(w.app.Name, "/", w.queue, "/", w.holds.Add(1))
		d.Metadata = metadata
		w.app.write(entry{Event: delivered, Hold: metadata[holdKey], Task: nameOf(metadata), ID: d.ID, Asked: asked, Lost: d.Tally.Lost})
	}
	return reply, err
}

// eventOf returns how a settle ends its delivery, or nothing if that goes on.
func eventOf(s adapters.Settle, err error) event {
	switch {
	case s.Verb == adapters.Renew:
		return ""
	case s.Verb == adapters.Forget, errors.Is(err, adapters.ErrLeaseLost):
		return dropped
	case err != nil:
		return ""
	case s.Verb == adapters.Release && s.Error == "":
		return dropped
	}
	return confirmed
}
