package sqs_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/support/listing"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
)

// inspected returns a queue as the commands and the dashboard see it.
func inspected(t *testing.T, url, name string) *inspect.Queue {
	t.Helper()
	manager, err := queuemanager.New(queuemanager.Config{URL: url}, queuemanager.Options{Adapters: []adapters.Adapter{sqs.Adapter{}}})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, manager.Close()) })
	q, err := inspect.New(manager).Queue(name)
	expect.NoError(t, err)
	return q
}

func redriveTo(dead string) map[string]string {
	return map[string]string{
		"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":"arn:aws:sqs:eu-west-1:123456789012:%s","maxReceiveCount":20}`, dead),
	}
}

var (
	failedTasks = inspect.Filter{Status: adapters.Failed}
	retrying    = adapters.Change{Action: adapters.Retry}
	deleting    = adapters.Change{Action: adapters.Delete}
)

func (m moto) aPurgeSparesOthersInADeadLetterQueueOfItsName(t *testing.T) {
	for _, ownPolicy := range []bool{true, false} {
		mail := uniqueName()
		m.create(t, mail+"-dead", nil)
		m.create(t, mail+"-bulk", redriveTo(mail+"-dead"))
		if ownPolicy {
			m.create(t, mail, redriveTo(mail+"-dead"))
		} else {
			m.create(t, mail, nil)
		}
		mine, theirs := open(t, m.url(), mail), open(t, m.url(), mail+"-bulk")
		for id, q := range map[string]*queue{"mine": mine, "theirs": theirs} {
			q.send(message(id))
			q.settle(ended(q.take(1)[0], adapters.Bury, "hopeless"))
		}
		expect.NoError(t, mine.Purge(t.Context()))
		expect.Equal(t, "my buried tasks", len(mine.buried()), 0)
		expect.Equal(t, "their buried tasks", len(theirs.buried()), 1)
	}
}

func (m moto) aDeadLetterOfUnknownOriginIsChangedOnlyByItsID(t *testing.T) {
	mail := uniqueName()
	m.create(t, mail+"-dead", nil)
	m.create(t, mail, nil)
	m.create(t, mail+"-bulk", redriveTo(mail+"-dead"))
	writeRaw(t, string(m), mail+"-dead", awssqs.SendMessageInput{MessageBody: new("slmq/1 job=job&id=whose\n{}")})

	says(t, open(t, m.url(), mail).Purge(t.Context()), "do not say which queue")
	q := inspected(t, m.url(), mail+"-bulk")
	_, err := q.ChangeAll(t.Context(), retrying, failedTasks, nil)
	says(t, err, "do not say which queue")
	expect.NoError(t, q.Change(t.Context(), deleting, "whose")...)
}

// withGroupOfDeadLetters makes a FIFO queue with 25 dead letters in one group, as a redrive policy leaves them.
func (m moto) withGroupOfDeadLetters(t *testing.T) (name string) {
	name, dead := uniqueName()+".fifo", uniqueName()+".fifo"
	m.create(t, dead, map[string]string{"FifoQueue": "true"})
	attributes := redriveTo(dead)
	attributes["FifoQueue"] = "true"
	m.create(t, name, attributes)
	open(t, m.url(), dead).send(messages(25)...)
	return name
}

func (m moto) aRetryOfAllReachesAWholeGroupInOrder(t *testing.T) {
	name := m.withGroupOfDeadLetters(t)
	withStore := rig.New(t, queuemanager.Config{URL: m.url(), Store: rig.SQLite(t)}, queuemanager.Options{Adapters: []adapters.Adapter{sqs.Adapter{}}})
	inspector, err := inspect.New(withStore.Manager).Queue(name)
	expect.NoError(t, err)
	preview, err := inspector.PreviewAll(t.Context(), retrying, failedTasks, nil)
	expect.NoError(t, err)
	expect.Equal(t, "the preview, which hides no task from the retry", preview.Count(), "at least 10 tasks")
	outcome, err := inspector.ChangeAll(t.Context(), retrying, failedTasks, nil)
	expect.NoError(t, err)
	expect.Equal(t, "the outcome", outcome, inspect.Outcome{Changed: 25})
	q := open(t, m.url(), name)
	for _, want := range messages(25) {
		d := q.take(1)[0]
		expect.Equal(t, "the task", d.ID, want.ID)
		q.settle(ended(d, adapters.Done, ""))
	}
}

func (m moto) aListingSaysThatAGroupHidesTasks(t *testing.T) {
	const hidden = "behind others of their group"
	name := m.withGroupOfDeadLetters(t)
	q := inspected(t, m.url(), name)
	page, err := q.List(t.Context(), inspect.Query{Filter: failedTasks})
	expect.NoError(t, err)
	expect.Equal(t, "the tasks that can be seen", len(page.Tasks), 10)
	_, err = q.List(t.Context(), inspect.Query{Filter: failedTasks, Cursor: page.Next})
	says(t, err, hidden)
	_, err = q.Task(t.Context(), "m024")
	says(t, err, hidden)

	failures, err := q.Failures(t.Context(), 0)
	expect.NoError(t, err)
	expect.Equal(t, "the failures are partial", failures.Partial, true)
	outcome, err := q.ChangeAll(t.Context(), deleting, inspect.Filter{Status: adapters.Failed, Search: "m003"}, nil)
	says(t, err, hidden)
	expect.Equal(t, "the outcome", outcome, inspect.Outcome{Changed: 1})

	expect.NoError(t, open(t, m.url(), name).Purge(t.Context()))
	page, err = q.List(t.Context(), inspect.Query{Filter: failedTasks})
	expect.NoError(t, err)
	expect.Equal(t, "what is left", page, adapters.Page{})
}

// deadLetters is a dead-letter queue that is too long for moto. As on a standard
// queue, a message that is shown again loses its place.
type deadLetters struct {
	mu      sync.Mutex
	visible []int
	deleted int
}

// serveDeadLetters fills q-dead with the tasks m0, m1 and so on. Every tenth is of the job "rare".
func serveDeadLetters(s *stub, n int) *deadLetters {
	dead, buried := &deadLetters{}, time.Now().Add(-time.Hour)
	for i := range n {
		dead.visible = append(dead.visible, i)
	}
	handle := func(operation string, do func(request) []object) {
		s.on(operation, func(in request) reply {
			dead.mu.Lock()
			defer dead.mu.Unlock()
			out := failing("", "", false)(in)
			out.body["Messages"] = do(in)
			return out
		})
	}
	handle("ReceiveMessage", func(in request) (received []object) {
		for len(dead.visible) > 0 && len(received) < in.MaxNumberOfMessages {
			i, header := dead.visible[0], ""
			if i%10 == 0 {
				header = "&job=rare"
			}
			received = append(received, stored("m"+strconv.Itoa(i), header, buried, 1))
			dead.visible = dead.visible[1:]
		}
		return received
	})
	handle("ChangeMessageVisibilityBatch", func(in request) []object {
		for _, e := range in.Entries {
			i, err := strconv.Atoi(strings.TrimPrefix(e.ReceiptHandle, "handle-m"))
			if err == nil && e.VisibilityTimeout == 0 {
				dead.visible = append(dead.visible, i)
			}
		}
		return nil
	})
	handle("DeleteMessageBatch", func(in request) []object {
		dead.deleted += len(in.Entries)
		return nil
	})
	return dead
}

func TestALongDeadLetterQueueIsWorkedThroughInOnePass(t *testing.T) {
	t.Parallel()
	const n = 11_000
	for name, c := range map[string]struct {
		change          adapters.Change
		filter          inspect.Filter
		deleted, copied int
	}{
		"retry all":     {retrying, failedTasks, n, n},
		"purge one job": {deleting, inspect.Filter{Status: adapters.Failed, Job: "rare"}, n / 10, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStub(t)
			dead := serveDeadLetters(s, n)
			outcome, err := inspected(t, urlAt(s.addr), "q").ChangeAll(t.Context(), c.change, c.filter, nil)
			expect.NoError(t, err)
			expect.Equal(t, "the outcome", outcome, inspect.Outcome{Changed: c.deleted})
			expect.Equal(t, "the copies", len(s.entries("SendMessageBatch")), c.copied)
			expect.Equal(t, "the deleted and the visible", []int{dead.deleted, len(dead.visible)}, []int{c.deleted, n - c.deleted})
			if receives := len(s.seen("ReceiveMessage")); receives > n/10+50 {
				t.Errorf("%d receives for %d messages", receives, n)
			}
		})
	}
}

func TestAPurgeWorksThroughALongDeadLetterQueueInOnePass(t *testing.T) {
	t.Parallel()
	const n = 11_000
	s := newStub(t)
	dead := serveDeadLetters(s, n)
	expect.NoError(t, open(t, urlAt(s.addr), "q").Purge(t.Context()))
	expect.Equal(t, "the deleted and the visible", []int{dead.deleted, len(dead.visible)}, []int{n, 0})
	if receives := len(s.seen("ReceiveMessage")); receives > n/10+50 {
		t.Errorf("%d receives for %d messages", receives, n)
	}
}

func TestARetryOfAllEndsWhileTasksKeepFailing(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("ReceiveMessage", func(request) reply {
		receives, buried := len(s.seen("ReceiveMessage")), time.Now().Add(time.Minute)
		if receives == 1 {
			buried = time.Now().Add(-time.Minute)
		}
		return reply{body: object{"Messages": []object{stored(strconv.Itoa(receives), "", buried, 1)}}}
	})
	outcome, err := inspected(t, urlAt(s.addr), "q").ChangeAll(t.Context(), retrying, failedTasks, nil)
	expect.NoError(t, err)
	expect.Equal(t, "the outcome", outcome, inspect.Outcome{Changed: 1})
}

func TestARetryOfAllThatFailsShowsTheTasksAgain(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	dead := serveDeadLetters(s, 30)
	s.on("SendMessageBatch", always(refusal(403, "AccessDenied")))
	_, err := inspected(t, urlAt(s.addr), "q").ChangeAll(t.Context(), retrying, failedTasks, nil)
	expect.Equal(t, "refused", err != nil && !errors.Is(err, adapters.ErrUnreachable), true)
	expect.Equal(t, "the deleted and the visible", []int{dead.deleted, len(dead.visible)}, []int{0, 30})
}

// A retry of a tree deletes the dead letters of its tasks in other queues.
func (m moto) aSessionReachesWhatItHoldsOfAnotherQueue(t *testing.T) {
	dead := uniqueName()
	m.create(t, dead, nil)
	broker, err := sqs.Adapter{}.Connect(m.url(), adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	queues := map[string]*queue{}
	for _, id := range []string{"root", "child"} {
		driver, err := broker.Open(adapters.QueueSpec{Name: m.withRedrive(t, dead, 10)})
		expect.NoError(t, err)
		q := &queue{Driver: driver, Inspector: adapters.Inspect(driver), t: t, lease: time.Minute}
		q.send(message(id))
		q.settle(ended(q.take(1)[0], adapters.Bury, "hopeless"))
		queues[id] = q
	}

	ctx, session := listing.Begin(t.Context())
	defer session.End()
	page, err := queues["root"].List(ctx, adapters.Query{Status: adapters.Failed, Limit: 10})
	expect.NoError(t, err)
	expect.Equal(t, "the listed tasks", len(page.Tasks), 1)
	expect.ErrorIs(t, queues["root"].Change(ctx, deleting, []string{"child"})[0], adapters.ErrNotFound)
	expect.NoError(t, queues["child"].Change(ctx, deleting, []string{"child"})...)
}

func TestASlowSessionKeepsItsMessagesHidden(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	synctest.Test(t, func(t *testing.T) {
		serveDeadLetters(s, 3)
		client := clientAt(s.addr, func(o *awssqs.Options) {
			o.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
				recorder := httptest.NewRecorder()
				s.ServeHTTP(recorder, r)
				return recorder.Result(), nil
			})
		})
		q := openWith(t, sqs.Adapter{Client: client}, "sqs:", adapters.QueueSpec{Name: "q"})
		ctx, session := listing.Begin(t.Context())
		defer session.End()
		_, err := q.List(ctx, adapters.Query{Status: adapters.Failed, Limit: 1})
		expect.NoError(t, err)

		time.Sleep(45 * time.Second)
		expect.NoError(t, q.Change(ctx, deleting, []string{"m0"})...)
		var timeouts []int
		for _, e := range s.entries("ChangeMessageVisibilityBatch") {
			timeouts = append(timeouts, e.VisibilityTimeout)
		}
		expect.Equal(t, "the renewals", timeouts, []int{60, 60, 60})
	})
}
