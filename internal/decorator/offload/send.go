package offload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
	"github.com/slmq/go-slmq/internal/support/nowait"
)

// assumedToFit is well within every broker's default limit.
const assumedToFit = 32 << 10

// Send learns what is too large from the broker's refusal, since the limit
// depends on the server and on the format. To keep the order, it ends a batch at
// each message that may be refused.
func (d *driver) Send(ctx context.Context, messages []adapters.Message) []error {
	if d.inner.Inline {
		return d.Driver.Send(ctx, messages)
	}
	var errs []error
	for first := 0; first < len(messages); {
		run := d.nextRun(messages[first:])
		refusals, mayBeOvertaken := d.offer(ctx, run), false
		for i, m := range run {
			err := d.follow(ctx, m, batch.At(refusals, i))
			errs = batch.Set(errs, len(messages), first+i, err)
			mayBeOvertaken = mayBeOvertaken || errors.Is(err, adapters.ErrUnreachable) && d.isOrdered(&m)
		}
		first += len(run)
		if mayBeOvertaken {
			copy(errs[first:], d.sendUnordered(ctx, messages[first:]))
			break
		}
	}
	return errs
}

// isOrdered tells whether it matters which of this message and a later one arrives first.
func (d *driver) isOrdered(m *adapters.Message) bool {
	return d.inner.Ordered || m.Group != "" || m.Plan != nil && m.Plan.Debounce != ""
}

var errWouldOvertake = fmt.Errorf("%w: an earlier task did not arrive, and this one must not overtake it", adapters.ErrNotSent)

// sendUnordered leaves out the messages that have an order, since one before them is likely to be sent again.
func (d *driver) sendUnordered(ctx context.Context, messages []adapters.Message) (errs []error) {
	var unordered []adapters.Message
	for i := range messages {
		if d.isOrdered(&messages[i]) {
			errs = batch.Set(errs, len(messages), i, errWouldOvertake)
		} else {
			unordered = append(unordered, messages[i])
		}
	}
	return batch.Merge(errs, d.Send(ctx, unordered))
}

// nextRun returns the leading messages up to the first doubtful one. What no
// broker takes makes a run by itself.
func (d *driver) nextRun(messages []adapters.Message) []adapters.Message {
	fits := min(int(d.proven.Load()), d.inner.MaxPayload)
	if d.inner.Ordered {
		fits /= 2 // here order is a promise, and a smaller payload may encode larger
	}
	i := slices.IndexFunc(messages, func(m adapters.Message) bool { return len(m.Payload) > fits })
	switch {
	case i < 0:
		return messages
	case i > 0 && len(messages[i].Payload) > d.inner.MaxPayload:
		return messages[:i]
	}
	return messages[:i+1]
}

func (d *driver) offer(ctx context.Context, run []adapters.Message) []error {
	if size := len(run[0].Payload); size > d.inner.MaxPayload {
		return []error{&adapters.TooLargeError{Size: size, Limit: d.inner.MaxPayload}}
	}
	return d.Driver.Send(ctx, run)
}

// follow acts on the broker's answer to a message, and returns the final one.
func (d *driver) follow(ctx context.Context, m adapters.Message, answer error) error {
	size := int64(len(m.Payload))
	if answer == nil {
		if size > d.proven.Load() {
			d.proven.Store(size)
		}
		return nil
	}
	tooLarge, ok := errors.AsType[*adapters.TooLargeError](answer)
	if !ok || size == 0 {
		return answer
	}
	if size > MaxPayload {
		return &adapters.TooLargeError{Size: len(m.Payload), Limit: MaxPayload, Offloaded: true}
	}
	d.proven.Store(min(d.proven.Load(), int64(tooLarge.Limit/2)))
	return d.sendByReference(ctx, m)
}

// sendByReference stores the payload, and then sends the message without it.
func (d *driver) sendByReference(ctx context.Context, m adapters.Message) error {
	name := blobname.New(d.queue, m.ID, m.Delay)
	err := d.store.Put(ctx, name, m.Payload)
	if errors.Is(err, adapters.ErrUnreachable) {
		return fmt.Errorf("%w: offloading the payload: %w", adapters.ErrNotSent, err)
	} else if err != nil {
		return fmt.Errorf("offloading the payload: %w", err)
	}

	m.Blob, m.Payload = newReference(name, m.Payload), nil
	err = batch.First(d.Driver.Send(ctx, []adapters.Message{m}))
	if surelyRefused(err) {
		d.tidy(ctx, name)
	}
	if tooLarge, ok := errors.AsType[*adapters.TooLargeError](err); ok {
		tooLarge.Offloaded = true // the metadata is what does not fit
	}
	return err
}

func surelyRefused(err error) bool {
	_, tooLarge := errors.AsType[*adapters.TooLargeError](err)
	putOff := errors.Is(err, nowait.ErrWouldWait) && !errors.Is(err, adapters.ErrUnreachable)
	return tooLarge || putOff || errors.Is(err, adapters.ErrNotSent) || errors.Is(err, adapters.ErrNotFound) ||
		errors.Is(err, adapters.ErrDuplicate) || errors.Is(err, errors.ErrUnsupported)
}
