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
	"github.com/slmq/go-slmq/internal/envelope"
)

// The server shows only the first buried job of a tube, and the one way to step
// past it makes it ready if the connection breaks. So each burial leaves a note
// in a tube that no worker watches. Notes are read by reserving them, which can
// do no harm, and they lead to the jobs, which are only peeked at.

const (
	noteTTR     = 10 * time.Minute
	notePayload = "%d %08x" // the job's number and the checksum of its body
)

var errNotesBusy = errors.New("another client is watching the tube")

// note is an envelope with a buried task's ID, tally and error.
type note struct {
	id  uint64 // of the note itself
	job uint64
	sum uint32 // tells the job from a later one with its number

	task  string
	tally adapters.Tally
	error string
}

func writeNote(c *conn, j *job, s *adapters.Settle) ([]byte, error) {
	blank := envelope.Append(nil, &adapters.Message{Job: "buried", Payload: fmt.Appendf(nil, notePayload, j.id, crc32.ChecksumIEEE(j.body))})
	return c.writerOf(envelope.Format{}).Settle(blank, adapters.Settle{Delivery: s.Delivery, Tally: s.Tally, Error: cmp.Or(s.Error, s.Delivery.Error)})
}

func readNote(a answer) (n note, err error) {
	m, err := envelope.Format{}.Decode(a.body)
	if err != nil {
		return n, err
	}
	n = note{id: a.id, task: m.ID, tally: m.Tally, error: m.Error}
	_, err = fmt.Sscanf(string(m.Payload), notePayload, &n.job, &n.sum)
	return n, err
}

// readNotes reserves every note, and returns them oldest first. It passes over
// one that a newer slmq wrote.
func (d *driver) readNotes(ctx context.Context, c *conn) (notes []note, err error) {
	next := reserve([]string{d.name.notes()}, 0)
	for more, size := true, 4; more && err == nil; size = min(4*size, pipelineDepth) {
		for range size {
			c.ask(next, func(a answer) {
				if a.err != nil {
					more = false
				} else if n, err := readNote(a); err == nil {
					notes = append(notes, n)
				}
			})
		}
		err = c.flush(ctx)
	}
	return notes, err
}

// withNotes runs a function as the only client that watches the notes. So no
// reader hides notes from another, and two people cannot retry one task. The
// function reserves from no other tube.
func (d *driver) withNotes(ctx context.Context, use func(*conn) error) error {
	giveUp := time.After(roundTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		err := d.pool.alone(ctx, func(c *conn) error {
			if err := d.watchNotes(ctx, c); err != nil {
				return err
			}
			return use(c)
		})
		if !errors.Is(err, errNotesBusy) {
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
			continue
		case <-giveUp:
		case <-ctx.Done():
		}
		return d.pool.failed(adapters.ErrNotSent, fmt.Errorf("%w %s", err, d.name.notes()))
	}
}

func (d *driver) watchNotes(ctx context.Context, c *conn) error {
	// The client watches only as part of a reserve, which would take a note from
	// under another reader. It does skip the reply.
	c.out.WriteString("watch " + d.name.notes() + "\r\n")
	a := c.call(ctx, statsTube(d.name.notes()))
	if a.stats.number("current-watching") > 1 {
		return errNotesBusy
	}
	return a.err
}
