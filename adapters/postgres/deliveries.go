package postgres

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// earlyAnswer is how many bytes a call may return before it commits. They fit into the buffers of
	// a connection, so the server does not wait for a frozen worker while it holds locks.
	earlyAnswer = 32 << 10

	// rowOverhead is about what a delivery takes besides its id, profile, header and payload.
	rowOverhead = 120
)

// lease is one that a claim takes, and the tasks that have been read under it.
type lease struct {
	token      int64
	length     time.Duration
	deliveries []*adapters.Delivery // in the order of the line
	largest    int                  // the bytes of the largest, as largestOfFew counts them
	incomplete bool                 // api_claim_few has left out a task that was too large
}

func newLease(c adapters.Claim) *lease {
	return &lease{token: 1 + rand.Int64N(math.MaxInt64), length: c.Lease}
}

// largestOfFew returns how large a task api_claim_few may return.
func largestOfFew(c adapters.Claim, from cursor) int {
	return earlyAnswer/c.Max - rowOverhead - len(from.profiles[0])
}

// claimFew adds a call that claims from a cursor with one front, and reads the tasks unless one is too large.
func (t *table) claimFew(s *session, c adapters.Claim, from cursor, l *lease) {
	s.query("api_claim_few", args{
		t.name, int32(c.Max), l.token, micros(l.length), from.profiles, from.places, int32(largestOfFew(c, from)),
	}, l.read)
}

// fetch adds a call that reads the tasks of a lease that has committed.
func (t *table) fetch(s *session, l *lease) { s.query("api_deliveries", args{t.name, l.token}, l.read) }

func (l *lease) read(rows pgx.Rows) error {
	defer rows.Close()
	l.deliveries, l.incomplete = nil, false
	for rows.Next() {
		row := rows.RawValues()
		if row[0] == nil {
			l.incomplete = true
			continue
		}
		d, err := l.readDelivery(row)
		if err != nil {
			return err
		}
		l.deliveries = append(l.deliveries, d)
	}
	slices.SortFunc(l.deliveries, inLineOrder)
	return rows.Err()
}

// readDelivery decodes the type delivery. It runs for every task, and takes a fraction of the time of a scan.
func (l *lease) readDelivery(row [][]byte) (*adapters.Delivery, error) {
	seq, due, waited, priority, profile, awaited, plain := row[0], row[1], row[2], row[3], row[4], row[5], row[6]
	earlier, id, header, payload := row[7], row[8], row[9], row[10]
	l.largest = max(l.largest, len(earlier)+len(id)+len(header)+len(payload))
	bigint := func(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

	state := taskState{Priority: int32(binary.BigEndian.Uint32(priority)), Profile: string(profile), Awaited: awaited[0] != 0}
	r := &receipt{seq: bigint(seq), token: l.token, due: bigint(due), plain: plain[0] != 0}
	d := &adapters.Delivery{Lease: l.length, Waited: duration(bigint(waited)), Receipt: r}
	if earlier != nil {
		var left struct {
			tally
			Recovered bool
			Error     []byte
		}
		if err := json.Unmarshal(earlier, &left); err != nil {
			return nil, err
		}
		state.tally, state.Error, d.Recovered = left.tally, left.Error, left.Recovered
	}
	d.Message, d.Err = state.message(body{id: string(id), header: bytes.Clone(header), payload: bytes.Clone(payload)})
	return d, nil
}

func inLineOrder(a, b *adapters.Delivery) int {
	first, second := receiptOf(a), receiptOf(b)
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(first.due, second.due), cmp.Compare(first.seq, second.seq))
}
