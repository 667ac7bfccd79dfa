package beanstalk_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func (q *queue) buryAll(reason string) {
	q.t.Helper()
	settles := all(adapters.Bury, q.claim(10_000))
	for i := range settles {
		settles[i].Error = reason
	}
	q.exchange(settles, adapters.Claim{})
}

func (q *queue) failed() (tasks []adapters.Task) {
	q.t.Helper()
	for query := (adapters.Query{Status: adapters.Failed, Limit: 100}); ; {
		page, err := q.List(q.t.Context(), query)
		expect.NoError(q.t, err)
		if tasks, query.Cursor = append(tasks, page.Tasks...), page.Next; page.Next == "" {
			return tasks
		}
	}
}

func TestListsBuriedTasksWithoutTouchingThem(t *testing.T) {
	q, other := start(t)
	want := q.fill(350)
	q.buryAll("no such mailbox")
	expect.Equal(t, "buried jobs", other.count("current-jobs-buried"), len(want))

	got := q.failed()
	expect.Equal(t, "tasks", len(got), len(want))
	for i, task := range got {
		expect.Equal(t, "task", task.ID+task.Error, want[i].ID+"no such mailbox")
		expect.Equal(t, "its reserves", other.job(uint64(i+1), "reserves"), "1")
	}
}

func TestFollowsWhatOtherClientsBuryAndKick(t *testing.T) {
	q, other := start(t)
	q.fill(2)
	q.buryAll("first")
	expect.NoError(t, other.KickJob(1))
	q.buryAll("second")
	expect.NoError(t, other.Delete(2))
	for _, body := range []string{"not an envelope", "slmq/1 job=send&id=theirs\n"} {
		id := other.put("mail", body, 1024, time.Minute)
		_, _, err := client.NewTubeSet(other.Conn, "mail").Reserve(0)
		expect.NoError(t, err)
		expect.NoError(t, other.Bury(id, 1024))
	}

	got := q.failed()
	expect.Equal(t, "tasks", len(got), 3)
	expect.Equal(t, "what tells them apart", fmt.Sprintln(got[0].Error, string(got[1].Payload), got[2].ID), "second not an envelope theirs\n")
	expect.NoError(t, batch.First(q.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{got[0].ID, got[1].ID, got[2].ID})))
	expect.Equal(t, "jobs and entries left", other.count("current-jobs-buried")+other.count("current-jobs-ready")+other.count("current-jobs-reserved"), 0)
}

func TestKeepsErrorsAcrossARestart(t *testing.T) {
	_, other := start(t, "-b", ".")
	other.put("mail", "not an envelope", 1024, time.Minute)
	q := open(t, other.server.Addr, adapters.QueueSpec{Name: "mail"})
	q.buryAll("unreadable")
	before := q.failed()[0]
	other.server.Restart()
	after := q.failed()[0]
	expect.Equal(t, "the task", after.ID+after.Error+string(after.Payload), before.ID+"unreadablenot an envelope")
}

func TestRetriesATaskOnceForManyPeople(t *testing.T) {
	q, other := start(t)
	id := q.fill(20)[7].ID
	q.buryAll("down")
	var people sync.WaitGroup
	var successes atomic.Int32
	for range 6 {
		person := open(t, other.server.Addr, adapters.QueueSpec{Name: "mail"})
		people.Go(func() {
			if person.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{id}) == nil {
				successes.Add(1)
			}
		})
	}
	people.Wait()
	expect.Equal(t, "successes", successes.Load(), 1)
	expect.Equal(t, "waiting tasks", len(q.claim(10)), 1)
	expect.Equal(t, "buried tasks", len(q.failed()), 19)
}

func TestPurgesAllButWhatRuns(t *testing.T) {
	q, other := start(t)
	q.fill(3)
	q.buryAll("down")
	q.fill(700)
	running := q.next()
	delayed, paused := message(), message()
	delayed.Delay, paused.Profile = time.Hour, "gpu"
	expect.NoError(t, batch.First(q.Send(t.Context(), []adapters.Message{delayed, paused})))
	expect.NoError(t, client.NewTube(other.Conn, "mail;gpu").Pause(time.Hour))
	other.put("mail2", "another queue's", 0, time.Minute)

	expect.NoError(t, q.Purge(t.Context()))
	expect.NoError(t, q.settle(adapters.Settle{Delivery: running, Verb: adapters.Done}))
	left := 0
	for _, state := range []string{"ready", "delayed", "reserved", "buried"} {
		left += other.count("current-jobs-" + state)
	}
	expect.Equal(t, "jobs left", left, 1)
}
