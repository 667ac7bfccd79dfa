package beanstalk_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func behindProxy(t *testing.T) (*queue, *testserver.Proxy, *other) {
	t.Helper()
	_, other := start(t)
	proxy := testserver.NewProxy(t, other.server.Addr)
	return open(t, proxy.Addr, adapters.QueueSpec{Name: "mail"}), proxy, other
}

// recover claims until a task comes, as a worker does after an outage.
func (q *queue) recover() (d *adapters.Delivery) {
	q.t.Helper()
	expect.Eventually(q.t, "a task comes", func() bool {
		reply, err := q.Exchange(context.Background(), nil, adapters.Claim{Max: 1})
		if err != nil {
			expect.ErrorIs(q.t, err, adapters.ErrUnreachable)
		} else if len(reply.Deliveries) > 0 {
			d = reply.Deliveries[0]
		}
		return d != nil
	})
	return d
}

func TestReconnectsWhenTheServerStopsAnswering(t *testing.T) {
	q, proxy, _ := behindProxy(t)
	expect.Equal(t, "tasks", len(q.claim(1)), 0)
	want := q.fill(1)[0]
	proxy.Stall()

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := q.Exchange(ctx, nil, adapters.Claim{Max: 1})
	expect.ErrorIs(t, err, adapters.ErrUnreachable)
	expect.Equal(t, "the task", q.next().ID, want.ID)

	ctx, cancel = context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	expect.ErrorIs(t, q.Send(ctx, []adapters.Message{message()})[0], adapters.ErrUnreachable)
	expect.NoError(t, q.send(message()))
}

func TestAnInterruptEndsAWaitOnASilentServer(t *testing.T) {
	q, proxy, other := behindProxy(t)
	interrupt, ended := make(chan struct{}), make(chan error)
	go func() {
		_, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Wait: time.Hour, Interrupt: interrupt})
		ended <- err
	}()
	expect.Eventually(t, "it waits", func() bool { return other.count("current-waiting") == 1 })
	proxy.Stall()
	close(interrupt)
	select {
	case <-ended:
	case <-time.After(testTimeout / 2):
		t.Fatal("the wait goes on")
	}
}

func TestACutCountsAsALostLeaseAndSparesTheDefaultTube(t *testing.T) {
	q, proxy, other := behindProxy(t)
	theirs := other.put("default", "another application's", 0, time.Minute)
	q.fill(1)
	expect.Equal(t, "tasks", len(q.exchange(nil, adapters.Claim{Max: 1, Profiles: []string{"gpu"}})), 0)

	proxy.Cut()
	held := q.recover()
	expect.Equal(t, "lost after an idle cut", held.Tally.Lost, 0)

	proxy.Cut()
	expect.ErrorIs(t, q.settle(adapters.Settle{Delivery: held, Verb: adapters.Done}), adapters.ErrUnreachable)
	expect.ErrorIs(t, q.settle(adapters.Settle{Delivery: held, Verb: adapters.Done}), adapters.ErrLeaseLost)
	again := q.recover()
	if again.ID != held.ID || again.Tally.Lost != 1 || !again.Recovered {
		t.Errorf("got %+v", again)
	}
	expect.Equal(t, "reserves of their job", other.job(theirs, "reserves"), "0")
}

func TestAcknowledgesNoOldNumberAfterARestart(t *testing.T) {
	q, before := start(t)
	const body = "slmq/1 job=send\n"
	old := before.put("mail", body, 1024, time.Minute)
	held := q.next()

	before.server.Restart()
	after := connect(t, before.server)
	expect.Equal(t, "the new job's number", after.put("mail", body, 1024, time.Minute), old)
	for range 3 {
		if q.settle(adapters.Settle{Delivery: held, Verb: adapters.Done}) == nil {
			t.Fatal("the old task was acknowledged")
		}
	}
	if q.recover().ID == held.ID {
		t.Errorf("two tasks have the id %s", held.ID)
	}
}

func TestTellsWhetherAPushMayHaveArrived(t *testing.T) {
	q, proxy, other := behindProxy(t)
	for arrived := false; !arrived; proxy.Resume() {
		q.fill(1)
		before := other.count("total-jobs")
		proxy.DropReplies()
		err := q.send(message())
		expect.ErrorIs(t, err, adapters.ErrUnreachable)
		arrived = other.count("total-jobs") > before // unless a slow machine made it try the connection first
		expect.Equal(t, "surely not sent", errors.Is(err, adapters.ErrNotSent), !arrived)
	}

	proxy.Refuse()
	expect.ErrorIs(t, q.send(message()), adapters.ErrNotSent)
	proxy.Resume()
	q.fill(1)

	proxy.Cut()
	time.Sleep(300 * time.Millisecond) // for long enough to be distrusted
	expect.NoError(t, q.send(message()))
}

func TestABurialWhoseReplyIsLostIsListedWithItsError(t *testing.T) {
	q, proxy, other := behindProxy(t)
	q.fill(1)
	held := q.next()
	proxy.DropReplies()
	burial := adapters.Settle{Delivery: held, Verb: adapters.Bury, Error: "no such user"}
	expect.ErrorIs(t, q.settle(burial), adapters.ErrUnreachable)
	expect.Eventually(t, "the job is buried", func() bool { return other.count("current-jobs-buried") == 1 })
	proxy.Resume()

	var task adapters.Task
	expect.Eventually(t, "the task is found", func() bool {
		var err error
		task, err = q.Find(t.Context(), held.ID)
		return err == nil
	})
	expect.Equal(t, "its error", task.Error, burial.Error)
}

func TestNamesAServerThatIsNotBeanstalkd(t *testing.T) {
	t.Parallel()
	_, err := open(t, testserver.Redis(t).Addr, adapters.QueueSpec{Name: "mail"}).Check(t.Context())
	if err == nil || errors.Is(err, adapters.ErrUnreachable) {
		t.Errorf("got the error %v", err)
	}
}
