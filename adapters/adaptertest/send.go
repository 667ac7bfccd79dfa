package adaptertest

import (
	"bytes"
	"errors"
	"math"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func sendTests() []test {
	return []test{
		{"KeepsEveryField", keepsEveryField},
		{"KeepsEveryByte", keepsEveryByte},
		{"KeepsTheOrder", keepsTheOrder},
		{"RefusesOnlyWhatIsTooLarge", refusesOnlyWhatIsTooLarge},
		{"IgnoresARepeat", ignoresARepeat},
		{"DelaysWithoutRoundingDown", delaysWithoutRoundingDown},
		{"DropsARepeatedDedupID", dropsARepeatedDedupID},
	}
}

// full sets every field that the queue can honour.
func (q *queue) full(m *adapters.Message) {
	m.Job, m.Key = `Mail\Send & "more" é`, "tenant:{1}=a b"
	m.Metadata = map[string]string{"trace": "a=b&c\r\n", "é 😀": "\uffff", "empty": ""}
	m.MaxAttempts, m.Timeout, m.Backoff = 7, 90*time.Second, 1500*time.Millisecond
	m.Awaited, m.Follows = true, "d0suite0000000000000"
	if q.can.Priorities {
		m.Priority = math.MinInt32
	}
	if q.can.Profiles {
		m.Profile = "gpu"
	}
	if q.can.Ordered {
		m.Dedup = "dedup"
	}
}

func keepsEveryField(q *queue) {
	m := q.push(q.full, func(m *adapters.Message) {
		m.Tally, m.Error = adapters.Tally{Attempts: 2, Lost: 1, Unknown: time.Minute, Retrying: time.Hour}, "an earlier\nfailure"
	})
	d := q.rival().next(m.ID)
	q.sameMessage(d.Message, m)
	q.ok("the delivery's error", d.Err)
	q.equal("Recovered", d.Recovered, false)
	if d.Lease <= 0 {
		q.Errorf("the delivery has a lease of %v", d.Lease)
	}

	if !q.can.Tracking { // the layers above a bare driver own these fields
		m = q.push(func(m *adapters.Message) { m.Tracked, m.Blob, m.Payload = true, "blobs/1", nil })
		q.sameMessage(q.next(m.ID).Message, m)
	}
}

func keepsEveryByte(q *queue) {
	for _, payload := range [][]byte{
		nil,
		everyByte(),
		[]byte("\r\n 😀 \uffff \r\n"),
		[]byte(`{"b":[],"a":{},"n":[9007199254740993,-9223372036854775808,18446744073709551615]}`),
		bytes.Repeat([]byte("0123456789"), 4000),
	} {
		m := q.push(func(m *adapters.Message) { m.Payload = payload })
		q.settle(attempt(q.next(m.ID), adapters.Release, "once more"))
		d := q.next(m.ID)
		q.equal("the payload after a retry", string(d.Payload), string(payload))
		q.settle(done(d))
	}
}

func keepsTheOrder(q *queue) {
	want := append(q.fill(23), q.fill(2)...)
	got := append(idsOf(q.take(1)), idsOf(q.take(len(want)-1))...)
	if q.Shortfalls.ApproximateOrder {
		got = sorted(got)
	}
	q.equal("the tasks", got, want)
	q.nothingToClaim()
}

func refusesOnlyWhatIsTooLarge(q *queue) {
	large := q.message(func(m *adapters.Message) { m.Payload = bytes.Repeat([]byte("x"), 2<<20) })
	before, after := q.message(), q.message()
	errs := q.driver.Send(q.ctx(), []adapters.Message{before, large, after})
	if errs == nil {
		for _, d := range q.take(3) {
			if d.ID == large.ID {
				q.sameMessage(d.Message, large)
			}
		}
		return
	}
	tooLarge, ok := errors.AsType[*adapters.TooLargeError](errors.Join(errs...))
	if !ok || tooLarge.Size <= tooLarge.Limit || tooLarge.Limit <= 0 {
		q.Fatalf("got %v, want a TooLargeError with both sizes", errs)
	}
	q.each("Send", errs, nil, tooLarge, nil)
	q.equal("the tasks", sorted(idsOf(q.take(2))), []string{before.ID, after.ID})
	q.nothingToClaim()
}

func ignoresARepeat(q *queue) {
	q.needs(q.can.Records, "records")
	m := q.message()
	repeat := m
	repeat.Payload = []byte("changed")
	q.send(m, repeat)
	q.send(repeat)
	d := q.next(m.ID)
	q.sameMessage(d.Message, m)

	q.send(repeat)
	q.nothingToClaim()
	q.settle(done(d))
	q.send(repeat)
	q.nothingToClaim()
}

func delaysWithoutRoundingDown(q *queue) {
	q.needs(q.can.Delays, "delays")
	const delay = 1400 * time.Millisecond
	q.push(delayed(never))
	q.push(delayed(20 * 24 * time.Hour))
	due := time.Now().Add(delay)
	m := q.push(delayed(delay))
	d := q.rival().next(m.ID)
	q.notBefore("the task", due)
	q.sameMessage(d.Message, m)
	if most := time.Since(due) + q.resolution(); d.Waited < 0 || d.Waited > most {
		q.Errorf("the task waited %v, but fell due at most %v ago", d.Waited, most)
	}
	q.nothingToClaim()
}

func dropsARepeatedDedupID(q *queue) {
	q.needs(q.can.Ordered, "an ordered queue")
	same := func(m *adapters.Message) { m.Group, m.Dedup = "group", "dedup" }
	first := q.push(same)
	q.push(same)
	q.settle(done(q.next(first.ID)))
	q.nothingToClaim()
}
