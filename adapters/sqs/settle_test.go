package sqs_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func holding(t *testing.T, name string, n int) (*stub, *queue, []*adapters.Delivery) {
	s := newStub(t)
	s.on("ReceiveMessage", backlog(n))
	q := open(t, urlAt(s.addr), name)
	return s, q, q.take(n)
}

func TestAFailedDeleteIsReportedAndRepeatedAlone(t *testing.T) {
	t.Parallel()
	s, q, held := holding(t, "q", 3)
	settles := []adapters.Settle{ended(held[0], adapters.Done, ""), ended(held[1], adapters.Release, "again"), ended(held[2], adapters.Done, "")}
	s.on("DeleteMessageBatch", failing("handle-m1", "InternalError", false))
	errs := q.try(settles...)
	expect.NoError(t, errs[0], errs[2])
	expect.ErrorIs(t, errs[1], adapters.ErrUnreachable)

	s.on("DeleteMessageBatch", nil)
	q.settle(settles...)
	expect.Equal(t, "the repeated deletes", s.seen("DeleteMessageBatch")[1].Entries, []entry{{ID: "0", ReceiptHandle: "handle-m1"}})
	expect.Equal(t, "the copies", len(s.entries("SendMessageBatch")), 1)
}

func TestAnOriginalStaysUntilItsCopyIsStored(t *testing.T) {
	t.Parallel()
	s, q, held := holding(t, "q", 2)
	s.on("SendMessageBatch", failing("job", "InternalError", false))
	for _, err := range q.try(ended(held[0], adapters.Release, "again"), ended(held[1], adapters.Bury, "hopeless")) {
		expect.ErrorIs(t, err, adapters.ErrUnreachable)
	}
	expect.Equal(t, "the deletes", len(s.seen("DeleteMessageBatch")), 0)
}

func TestARefusedCopyLeavesTheOriginalToWait(t *testing.T) {
	t.Parallel()
	s, q, held := holding(t, "q", 1)
	s.on("SendMessageBatch", always(refusal(403, "AccessDenied")))
	retry := ended(held[0], adapters.Release, "again")
	retry.Delay = time.Hour
	q.settle(retry)
	changes := s.entries("ChangeMessageVisibilityBatch")
	expect.Equal(t, "the wait", changes[len(changes)-1].VisibilityTimeout, 3600)
	expect.Equal(t, "the deletes", len(s.seen("DeleteMessageBatch")), 0)
}

func TestARefusedCopyIsLoggedAndCostsNoLease(t *testing.T) {
	t.Parallel()
	for code, permission := range map[string]string{"AccessDenied": "sqs:SendMessage", "KmsAccessDenied": "kms:GenerateDataKey"} {
		s := newStub(t)
		s.on("SendMessageBatch", always(refusal(400, code)))
		q := open(t, urlAt(s.addr), "q")
		receive := func(count int) *adapters.Delivery {
			s.nextReceive(reply{body: object{"Messages": []object{stored("a", "", time.Now(), count)}}})
			return q.take(1)[0]
		}
		for earlier := range 7 {
			d := receive(earlier + 1)
			expect.Equal(t, "the tally", d.Tally, adapters.Tally{Attempts: earlier})
			q.settle(ended(d, adapters.Release, "again"))
		}
		expect.Equal(t, "the warnings", len(q.warnings), 1)
		warning := errors.New(<-q.warnings)
		says(t, warning, code)
		says(t, warning, permission)

		s.on("SendMessageBatch", nil)
		q.settle(ended(receive(8), adapters.Release, "again"))
		expect.Equal(t, "the tally once copies work", receive(2).Tally, adapters.Tally{Lost: 1})
	}
}

func TestAFIFOReceiveWhoseReplyIsLostIsRepeated(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	q := open(t, urlAt(s.addr), "q.fifo")
	lose := func() {
		s.on("ReceiveMessage", always(reply{hangUp: true}))
		_, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: q.lease})
		expect.ErrorIs(t, err, adapters.ErrUnreachable)
		s.on("ReceiveMessage", nil)
	}
	// ids returns the attempt IDs since its last call, without repeats.
	counted := 0
	ids := func() (ids []string) {
		for _, r := range s.seen("ReceiveMessage")[counted:] {
			ids = append(ids, r.ReceiveRequestAttemptID)
			counted++
		}
		return slices.Compact(ids)
	}

	lose()
	lose()
	q.claim(1)
	repeated := ids()
	q.claim(1)
	if next := ids(); len(repeated) != 1 || repeated[0] == "" || next[0] == repeated[0] {
		t.Fatalf("the lost receive had the IDs %q, and the next one %q", repeated, next)
	}

	// Once the lease is over, the task may be another worker's.
	q.lease = time.Second
	lose()
	time.Sleep(q.lease)
	q.claim(1)
	expect.Equal(t, "the IDs", len(ids()), 2)
}

func TestALostLeaseIsRecognisedAndMakesNoCopy(t *testing.T) {
	t.Parallel()
	for _, problem := range []string{
		"AWS.SimpleQueueService.MessageNotInflight",
		"ReceiptHandleIsInvalid",
		"InvalidParameterValue: Value x for parameter ReceiptHandle is invalid. Reason: The receipt handle has expired.",
		"InvalidParameterValue: Value 30 for parameter VisibilityTimeout is invalid. Reason: Total VisibilityTimeout for the message is beyond the limit",
	} {
		s, q, held := holding(t, "q", 3)
		s.on("ChangeMessageVisibilityBatch", failing("handle", problem, true))
		for _, err := range q.try(ended(held[0], adapters.Renew, ""), ended(held[1], adapters.Release, "again"), ended(held[2], adapters.Bury, "hopeless")) {
			expect.ErrorIs(t, err, adapters.ErrLeaseLost)
		}
		expect.Equal(t, "the copies", len(s.seen("SendMessageBatch")), 0)
	}
}

func TestALateDeleteIsNotSent(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("ReceiveMessage", backlog(1))
	q := open(t, urlAt(s.addr), "q")
	q.lease = time.Millisecond
	d := q.take(1)[0]
	expect.Equal(t, "the lease", d.Lease, time.Second)
	time.Sleep(d.Lease + time.Millisecond)
	expect.ErrorIs(t, q.try(ended(d, adapters.Done, ""))[0], adapters.ErrLeaseLost)
	expect.Equal(t, "the deletes", len(s.seen("DeleteMessageBatch")), 0)
}

func TestATaskIsHiddenForTwelveHoursAtMost(t *testing.T) {
	t.Parallel()
	s, q, held := holding(t, "q.fifo", 2)
	sqs.Age(held[0], 11*time.Hour+58*time.Minute)
	err := q.try(ended(held[0], adapters.Renew, ""))[0]
	expect.ErrorIs(t, err, adapters.ErrLeaseLost)
	says(t, err, "12 hours")
	q.settle(ended(held[0], adapters.Bury, "it can still be buried"))

	sqs.Age(held[1], 2*time.Hour)
	retry := ended(held[1], adapters.Release, "again")
	retry.Delay = 24 * time.Hour
	q.settle(retry)
	changes := s.entries("ChangeMessageVisibilityBatch")
	if len(changes) != 1 || changes[0].VisibilityTimeout > 10*3600 || changes[0].VisibilityTimeout < 9*3600 {
		t.Fatalf("got %+v, want one wait of nearly ten hours", changes)
	}
}

func TestALongDelayGoesInHopsOnTheBrokersClock(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	q, m := open(t, urlAt(s.addr), "q"), message("late")
	m.Delay, m.Tally = 40*time.Minute, adapters.Tally{Attempts: 2}
	q.send(m)

	clock := time.Now().Add(-72 * time.Hour).Truncate(time.Second)
	var waits []int
	var got []*adapters.Delivery
	for len(got) == 0 && len(waits) < 10 {
		sent := s.entries("SendMessageBatch")
		last := sent[len(sent)-1]
		waits = append(waits, last.DelaySeconds)
		arrived := stored(fmt.Sprint(len(sent)), "", clock, 1)
		arrived["Body"], clock = last.MessageBody, clock.Add(time.Duration(last.DelaySeconds+1)*time.Second)
		s.nextReceive(reply{date: clock, body: object{"Messages": []object{arrived}}})
		got = q.claim(1)
	}
	expect.Equal(t, "the waits", waits, []int{900, 900, 598})
	expect.Equal(t, "the deletes", len(s.entries("DeleteMessageBatch")), 2)
	m.Delay = 0
	expect.Equal(t, "the task", got[0].Message, m)
	expect.Equal(t, "the time since it fell due", got[0].Waited, time.Second)
}

func TestAFIFOQueueTellsHowLongAgoTheFirstAttemptBegan(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	q, now := open(t, urlAt(s.addr), "q.fifo"), time.Now().Truncate(time.Second)
	again := stored("a", "", now.Add(-5*time.Hour), 3)
	again["Attributes"].(object)["ApproximateFirstReceiveTimestamp"] = fmt.Sprint(now.Add(-2 * time.Hour).UnixMilli())
	s.nextReceive(reply{date: now, body: object{"Messages": []object{again}}})
	got := q.claim(1)[0]
	expect.Equal(t, "the tally", got.Tally, adapters.Tally{Attempts: 2})
	expect.Equal(t, "the time that the tally lacks", got.Waited, 2*time.Hour)
}

func TestALongBackoffIsWrittenIntoTheCopy(t *testing.T) {
	t.Parallel()
	s, q, held := holding(t, "q", 1)
	retry := ended(held[0], adapters.Release, "again")
	retry.Delay = 6 * time.Hour
	q.settle(retry)
	sent := s.entries("SendMessageBatch")[0]
	m, err := envelope.Format{}.Decode([]byte(sent.MessageBody))
	expect.NoError(t, err)
	expect.Equal(t, "the delay in the body", m.Delay, retry.Delay)
	expect.Equal(t, "the delay at SQS", sent.DelaySeconds, 900)
}

type shared struct{ envelope.Format }

func (shared) SharedWith() string { return "PHP" }

func TestWhatEarlierReceivesCountAs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spec      adapters.QueueSpec
		receives  int
		want      adapters.Tally
		recovered bool
	}{
		"standard":           {adapters.QueueSpec{Name: "q"}, 3, adapters.Tally{Attempts: 1, Lost: 3}, true},
		"shared":             {adapters.QueueSpec{Name: "q", Format: shared{}}, 30, adapters.Tally{Attempts: 1, Lost: 1}, false},
		"FIFO":               {adapters.QueueSpec{Name: "q.fifo"}, 3, adapters.Tally{Attempts: 3, Lost: 1}, false},
		"FIFO in crash loop": {adapters.QueueSpec{Name: "q.fifo"}, 55, adapters.Tally{Attempts: 55, Lost: 5}, false},
	} {
		s := newStub(t)
		s.nextReceive(reply{body: object{"Messages": []object{stored("a", "&attempts=1&lost=1", time.Now(), c.receives)}}})
		d := openWith(t, sqs.Adapter{}, urlAt(s.addr), c.spec).take(1)[0]
		expect.Equal(t, name, d.Tally, c.want)
		expect.Equal(t, name+": recovered", d.Recovered, c.recovered)
	}
}

func TestAFIFOCopyNeverRepeatsADeduplicationID(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	q, m := open(t, urlAt(s.addr), "q.fifo"), message("a")
	m.Dedup = "order-7"
	q.send(m)
	arrive := func() {
		sent := s.entries("SendMessageBatch")
		arrived := stored(fmt.Sprint(len(sent)), "", time.Now(), 1)
		arrived["Body"] = sent[len(sent)-1].MessageBody
		s.nextReceive(reply{body: object{"Messages": []object{arrived}}})
	}
	for range 2 {
		arrive()
		q.settle(ended(q.take(1)[0], adapters.Bury, "hopeless"))
		arrive()
		expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{"a"})...)
	}
	ids := map[string]bool{}
	for _, e := range s.entries("SendMessageBatch") {
		ids[e.MessageDeduplicationID] = true
	}
	if len(ids) != 5 || ids[""] {
		t.Fatalf("five sends have the IDs %v", ids)
	}
}

func TestAPollEndsBeforeItsContextAndNeverTakesTheQueuesWait(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("GetQueueAttributes", always(reply{body: object{"Attributes": object{"ReceiveMessageWaitTimeSeconds": "20"}}}))
	q := open(t, strings.Replace(urlAt(s.addr), "wait=1s", "wait=15s", 1), "q")
	poll := func(deadline, wait time.Duration) int {
		_, err := q.Exchange(within(t, deadline), nil, adapters.Claim{Max: 50, Lease: q.lease, Wait: wait})
		expect.NoError(t, err)
		polls := s.seen("ReceiveMessage")
		return polls[len(polls)-1].WaitTimeSeconds
	}
	expect.Equal(t, "a long wait", poll(time.Hour, time.Minute), 15)
	expect.Equal(t, "no wait", poll(time.Hour, 0), 1)
	if got := poll(14*time.Second, time.Minute); got > 13 {
		t.Errorf("a poll of %d s under a deadline of 14 s", got)
	}
	expect.Equal(t, "the receives on an empty queue", len(s.seen("ReceiveMessage")), 3)
}

func TestASecondPurgeSaysToWait(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("PurgeQueue", always(refusal(403, "PurgeQueueInProgress")))
	err := open(t, urlAt(s.addr), "q").Purge(t.Context())
	says(t, err, "once a minute")
	expect.Equal(t, "unreachable", errors.Is(err, adapters.ErrUnreachable), false)
}

func TestAListingThatCannotBeCompleteSaysSo(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("ReceiveMessage", backlog(1<<30))
	q := open(t, urlAt(s.addr), "q")
	_, err := q.List(t.Context(), adapters.Query{Status: adapters.Failed, Job: "other", Limit: 10})
	expect.ErrorIs(t, err, errors.ErrUnsupported)
	expect.Equal(t, "the tasks shown again", len(s.entries("ChangeMessageVisibilityBatch")), 10*len(s.seen("ReceiveMessage")))
}
