package adaptertest

import (
	"bytes"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// largeSize is that of a large task. [withRoomForThree] leaves half of one to spare,
// for what a driver stores beside the payload.
const largeSize = 20_000

func large(m *adapters.Message) { m.Payload = bytes.Repeat([]byte("x"), largeSize) }

func withRoomForThree(spec *adapters.QueueSpec) { spec.History.Bytes = 3*largeSize + largeSize/2 }

// keepsTheLast checks that the history has the last n of some tasks, and no others.
func (q *queue) keepsTheLast(n int, ids []string) {
	q.Helper()
	q.eventually("the history to be trimmed", func() bool {
		q.nothingToClaim() // a driver may trim only as it works
		return q.gone(ids[len(ids)-n-1])
	})
	q.equal("the history", slices.DeleteFunc(slices.Clone(ids), q.gone), ids[len(ids)-n:])
}

func boundsTheHistoryInBytes(q *queue) {
	q.needs(q.can.Records && q.lists(adapters.Finished), "a history")
	q = q.another(func(spec *adapters.QueueSpec) { spec.History = adapters.History{Age: time.Hour, Count: 10_000} })
	spared := []string{
		q.taskIn(adapters.Failed, large).ID,
		q.taskIn(adapters.Finished, large, func(m *adapters.Message) { m.Awaited = true }).ID,
	}
	var ids []string
	for range 5 {
		ids = append(ids, q.taskIn(adapters.Finished, large).ID)
	}
	q.find(ids[0]) // zero means no limit

	withRoomForThree(&q.spec)
	q = q.rival()
	q.keepsTheLast(3, ids)

	for range 2 {
		d := q.hold()
		settle := done(d)
		settle.Result = bytes.Repeat([]byte("1"), largeSize)
		q.settle(settle)
		ids = append(ids, d.ID)
		q.keepsTheLast(3, ids)
	}

	q.fill(5, large)
	var settles []adapters.Settle
	together := q.take(5)
	for _, d := range together {
		settles = append(settles, done(d))
	}
	q.settle(settles...)
	q.keepsTheLast(0, ids)
	q.equal("those kept of five that ended together", len(slices.DeleteFunc(idsOf(together), q.gone)), 3)
	for _, id := range spared {
		q.find(id)
	}
}

// countsOnlyTheBytesThatTheHistoryHolds has tasks leave the history in every other way.
func countsOnlyTheBytesThatTheHistoryHolds(q *queue) {
	q.needs(q.can.Records && q.lists(adapters.Finished), "a history")
	q = q.another(func(spec *adapters.QueueSpec) {
		spec.History.Count = 4
		withRoomForThree(spec)
	})
	q.taskIn(adapters.Finished, large)
	for range 4 {
		q.taskIn(adapters.Finished)
	}
	q.change(adapters.Delete, q.taskIn(adapters.Finished, large).ID)
	q.change(adapters.Await, q.taskIn(adapters.Finished, large).ID)

	var ids []string
	for range 4 {
		d := q.taskIn(adapters.Finished, large)
		_ = q.try(done(d)) // a repeat, which a driver may refuse
		ids = append(ids, d.ID)
	}
	q.keepsTheLast(3, ids)
}
