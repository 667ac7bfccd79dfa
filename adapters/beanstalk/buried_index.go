package beanstalk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// The server shows only the first buried job of a tube, and the one way to step
// past it makes it ready if the connection breaks. So each burial leaves an index entry
// in a tube that no worker watches. Entries are read by reserving them, which can
// do no harm, and they lead to the jobs, which are only peeked at.

const (
	entryTTR     = 10 * time.Minute
	entryPayload = "%d %08x" // the job's number and the checksum of its body
)

var errIndexBusy = errors.New("another client is watching the tube")

// indexEntry is an envelope with a buried task's ID, tally and error.
type indexEntry struct {
	id  uint64 // of the entry itself
	job uint64
	sum uint32 // tells the job from a later one with its number

	task  string
	tally adapters.Tally
	error string
}

func writeEntry(c *conn, j *job, s *adapters.Settle) ([]byte, error) {
	blank := envelope.Append(nil, &adapters.Message{Job: "buried", Payload: fmt.Appendf(nil, entryPayload, j.id, crc32.ChecksumIEEE(j.body))})
	return c.writerOf(envelope.Format{}).Settle(blank, adapters.Settle{Delivery: s.Delivery, Tally: s.Tally, Error: cmp.Or(s.Error, s.Delivery.Error)})
}

func readEntry(a answer) (n indexEntry, err error) {
	m, err := envelope.Format{}.Decode(a.body)
	if err != nil {
		return n, err
	}
	n = indexEntry{id: a.id, task: m.ID, tally: m.Tally, error: m.Error}
	_, err = fmt.Sscanf(string(m.Payload), entryPayload, &n.job, &n.sum)
	return n, err
}

// readIndex reserves every entry, and returns them oldest first. It passes over
// one that a newer slmq wrote.
func (d *driver) readIndex(ctx context.Context, c *conn) (entries []indexEntry, err error) {
	next := reserve([]string{d.name.buriedIndex()}, 0)
	for more, size := true, 4; more && err == nil; size = min(4*size, pipelineDepth) {
		for range size {
			c.ask(next, func(a answer) {
				if a.err != nil {
					more = false
				} else if n, err := readEntry(a); err == nil {
					entries = append(entries, n)
				}
			})
		}
		err = c.flush(ctx)
	}
	return entries, err
}

// withIndex runs a function as the only client that watches the index. So no
// reader hides entries from another, and two people cannot retry one task. The
// function reserves from no other tube.
func (d *driver) withIndex(ctx context.Context, use func(*conn) error) error {
	giveUp := time.After(roundTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		err := d.pool.alone(ctx, func(c *conn) error {
			if err := d.watchIndex(ctx, c); err != nil {
				return err
			}
			return use(c)
		})
		if !errors.Is(err, errIndexBusy) {
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
			continue
		case <-giveUp:
		case <-ctx.Done():
		}
		return d.pool.failed(adapters.ErrNotSent, fmt.Errorf("%w %s", err, d.name.buriedIndex()))
	}
}

func (d *driver) watchIndex(ctx context.Context, c *conn) error {
	// The client watches only as part of a reserve, which would take an index entry from
	// under another reader. It does skip the reply.
	c.out.WriteString("watch " + d.name.buriedIndex() + "\r\n")
	a := c.call(ctx, statsTube(d.name.buriedIndex()))
	if a.stats.number("current-watching") > 1 {
		return errIndexBusy
	}
	return a.err
}
