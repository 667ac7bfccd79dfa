package beanstalk_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestRefusesMalformedURLs(t *testing.T) {
	for _, url := range []string{"beanstalk:", "beanstalk://", "beanstalk://h:0", "beanstalk://h:70000", "beanstalk://h/mail",
		"beanstalk:///", "beanstalk:///h:11300", "beanstalk:///run/b.sock?a=b", "beanstalkd://h?tube_name=mail",
		"beanstalk://h?tube=mail", "beanstalk://ann:secret@h", "beanstalk://ann:secret%@h"} {
		_, err := beanstalk.Adapter{}.Connect(url, adapters.ConnectOptions{})
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got the error %v", url, err)
		}
	}
}

func TestUsesTheApplicationsDialFunction(t *testing.T) {
	_, other := start(t)
	adapter := beanstalk.Adapter{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		expect.Equal(t, "address", address, "queue.invalid:11300")
		return new(net.Dialer).DialContext(ctx, network, other.server.Addr)
	}}
	broker, err := adapter.Connect("BEANSTALK://queue.invalid/", adapters.ConnectOptions{})
	expect.NoError(t, err)
	defer broker.Close()
	driver, err := broker.Open(adapters.QueueSpec{Name: "mail"})
	expect.NoError(t, err)
	expect.NoError(t, batch.First(driver.Send(t.Context(), []adapters.Message{message()})))
	expect.Equal(t, "ready jobs", other.count("current-jobs-ready"), 1)
}

func TestRefusesBadNamesAndCarriesOn(t *testing.T) {
	q, other := start(t)
	for _, name := range []string{"", "bad name", "-a", `a\b`, "a:b", "mail;gpu", "a\r\nquit", "a\n", "é", strings.Repeat("a", 192)} {
		_, err := q.broker.Open(adapters.QueueSpec{Name: name})
		expect.ErrorIs(t, err, errors.ErrUnsupported)
	}
	for _, profile := range []string{"bad name", `a\b`, ";buried", strings.Repeat("a", 195)} {
		bad := message()
		bad.Profile = profile
		errs := q.Send(t.Context(), []adapters.Message{bad, message()})
		expect.ErrorIs(t, errs[0], errors.ErrUnsupported)
		expect.NoError(t, errs[1])
		_, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Profiles: []string{profile}})
		expect.ErrorIs(t, err, errors.ErrUnsupported)
	}
	expect.Equal(t, "jobs", other.count("total-jobs"), 4)
	expect.Equal(t, "tasks", len(q.claim(10)), 4)
}

func TestMapsPrioritiesDelaysAndLeases(t *testing.T) {
	_, other := start(t)
	q := open(t, other.server.Addr, adapters.QueueSpec{Name: "mail", Lease: 2500 * time.Millisecond})
	for i, want := range []struct {
		priority int32
		pri      string
	}{{0, "1024"}, {1024, "0"}, {-1, "1025"}, {math.MinInt32, "2147484672"}} {
		m := message()
		m.Priority, m.Delay = want.priority, time.Minute+time.Nanosecond
		expect.NoError(t, q.send(m))
		id := uint64(i + 1)
		expect.Equal(t, "pri, delay and ttr", [3]string{other.job(id, "pri"), other.job(id, "delay"), other.job(id, "ttr")}, [3]string{want.pri, "61", "3"})
	}
	urgent, late := message(), message()
	urgent.Priority, late.Delay = 1025, math.MaxInt64
	expect.ErrorIs(t, q.send(urgent), errors.ErrUnsupported)
	expect.ErrorIs(t, q.send(late), errors.ErrUnsupported)
}

func TestDeliversAMessageWrittenByHand(t *testing.T) {
	q, other := start(t)
	other.put("mail;gpu", "slmq/1 job=send-email&meta.tenant=acme+inc\n{\"to\":\"ann@example.com\"}", 1000, 2*time.Minute)
	first := q.next()
	describe := func(d *adapters.Delivery) string {
		return fmt.Sprintln(d.Job, string(d.Payload), d.Metadata, d.Profile, d.Priority, d.Lease, d.Err)
	}
	const want = `send-email {"to":"ann@example.com"} map[tenant:acme inc] gpu 24 2m0s <nil>` + "\n"
	expect.Equal(t, "the delivery", describe(first), want)

	expect.NoError(t, q.settle(adapters.Settle{Delivery: first, Verb: adapters.Release, Tally: adapters.Tally{Attempts: 1}, Error: "down"}))
	for range 3 {
		again := q.next()
		expect.Equal(t, "the retry", describe(again), want)
		expect.Equal(t, "its id", again.ID, first.ID)
		expect.NoError(t, q.settle(adapters.Settle{Delivery: again, Verb: adapters.Release, Tally: again.Tally, Error: "still down"}))
	}
}

func TestGivesEachTaskItsOwnLease(t *testing.T) {
	q, other := start(t)
	patient := open(t, other.server.Addr, adapters.QueueSpec{Name: "mail", Lease: time.Hour})
	for range 5 {
		q.fill(1)
		patient.fill(1)
		other.put("mail", "slmq/1 job=send\n", 1024, time.Minute)
	}
	for range 5 {
		d := q.claim(3)
		expect.Equal(t, "leases", [3]time.Duration{d[0].Lease, d[1].Lease, d[2].Lease}, [3]time.Duration{30 * time.Second, time.Hour, time.Minute})
	}
}

func TestReadsTheSizeLimitFromTheServer(t *testing.T) {
	q, _ := start(t, "-z", "2000")
	m := message()
	m.Payload = make([]byte, 2000)
	tooLarge, ok := errors.AsType[*adapters.TooLargeError](q.send(m))
	if !ok || tooLarge.Limit > 2000 {
		t.Fatalf("got %v", tooLarge)
	}
	m.Payload = m.Payload[tooLarge.Size-tooLarge.Limit:]
	expect.NoError(t, q.send(m))

	expect.NoError(t, q.settle(adapters.Settle{Delivery: q.next(), Verb: adapters.Release, Tally: adapters.Tally{Attempts: 1}, Error: strings.Repeat("é", 4000)}))
	again := q.next()
	expect.Equal(t, "attempts, payload and error", fmt.Sprint(again.Tally.Attempts, len(again.Payload), strings.HasPrefix(again.Error, "ééé")), fmt.Sprint(1, len(m.Payload), true))
}

func TestBuriesAJobWithNoRoomToCountItsAttempts(t *testing.T) {
	q, other := start(t, "-z", "2000")
	other.put("mail", "slmq/1 job=send\n"+strings.Repeat("x", 1980), 1024, time.Minute)
	expect.NoError(t, q.settle(adapters.Settle{Delivery: q.next(), Verb: adapters.Release, Tally: adapters.Tally{Attempts: 1}, Error: "down"}))
	if got := q.failed(); len(got) != 1 || !strings.HasSuffix(got[0].Error, "attempts: down") {
		t.Errorf("got %+v", got)
	}
}

func TestMovesMoreThanTheSocketsHold(t *testing.T) {
	q, _ := start(t)
	messages := make([]adapters.Message, 300)
	for i := range messages {
		messages[i] = message()
		messages[i].Payload = make([]byte, 60_000)
	}
	expect.NoError(t, batch.First(q.Send(t.Context(), messages)))
	retries := all(adapters.Release, q.claim(150))
	for i := range retries {
		retries[i].Error = "again"
	}
	expect.Equal(t, "tasks", len(q.exchange(retries, adapters.Claim{Max: 1000})), 300)
}

func TestTakesAProfileThatAppearsWhileItWaits(t *testing.T) {
	q, other := start(t)
	got := make(chan adapters.Reply)
	go func() {
		reply, _ := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Wait: testTimeout})
		got <- reply
	}()
	expect.Eventually(t, "it waits", func() bool { return other.count("current-waiting") == 1 })
	for _, tube := range []string{"mail-gpu", "mail;;buried", "mail;default", "mail;gpu"} {
		other.put(tube, "slmq/1 job=send\n", 1024, time.Minute)
	}
	expect.Equal(t, "profile", (<-got).Deliveries[0].Profile, "gpu")
	expect.Equal(t, "further tasks", len(q.claim(10)), 0)

	queues, err := q.broker.(adapters.Catalog).Queues(t.Context())
	if err != nil || !slices.Equal(queues, []string{"mail", "mail-gpu"}) {
		t.Errorf("got the queues %v, %v", queues, err)
	}
}

func TestWaitsOnFewConnections(t *testing.T) {
	q, other := start(t)
	var held []*adapters.Delivery
	for range 20 {
		q.fill(1)
		held = append(held, q.next())
	}
	if n := other.count("current-connections"); n > 12 {
		t.Errorf("%d connections for 20 tasks", n)
	}
	q.exchange(all(adapters.Done, held), adapters.Claim{})
	expect.Equal(t, "jobs deleted", other.count("cmd-delete"), 20)
}

func TestAnInterruptNeitherStrandsNorMiscounts(t *testing.T) {
	q, other := start(t)
	for i := range 50 {
		interrupt, replied := make(chan struct{}), make(chan adapters.Reply)
		go func() {
			reply, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Wait: time.Hour, Interrupt: interrupt})
			if err != nil {
				t.Error(err)
			}
			replied <- reply
		}()
		expect.Eventually(t, "it waits", func() bool { return other.count("current-waiting") == 1 })
		time.AfterFunc(time.Duration(i%5)*50*time.Microsecond, func() { close(interrupt) })
		time.Sleep(time.Duration(i%2) * 100 * time.Microsecond) // so that either comes first
		q.fill(1)

		got := append((<-replied).Deliveries, q.claim(5)...)
		expect.Equal(t, "tasks", len(got), 1)
		expect.Equal(t, "tally", got[0].Tally, adapters.Tally{})
		q.exchange(all(adapters.Done, got), adapters.Claim{})
		expect.Equal(t, "jobs left", other.count("current-jobs-ready")+other.count("current-jobs-reserved"), 0)
	}
}

func TestWarnsOfAServerWithoutBinlog(t *testing.T) {
	forgetful, _ := start(t)
	report, err := forgetful.Check(t.Context())
	if err != nil || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "-b") {
		t.Errorf("without a binlog: got %+v, %v", report, err)
	}
	report, err = open(t, testserver.Beanstalkd(t, "-b", ".").Addr, adapters.QueueSpec{Name: "mail"}).Check(t.Context())
	if err != nil || len(report.Warnings) != 0 {
		t.Errorf("with a binlog: got %+v, %v", report, err)
	}
}

func TestLeavesATaskAsItWas(t *testing.T) {
	q, other := start(t)
	const body = "slmq/1 job=theirs\n"
	id := other.put("mail", body, math.MaxUint32, time.Minute)
	for range 3 {
		d := q.next()
		expect.Equal(t, "tally", d.Tally, adapters.Tally{})
		expect.NoError(t, q.settle(adapters.Settle{Delivery: d, Verb: adapters.Leave}))
	}
	first, got, err := client.NewTube(other.Conn, "mail").PeekReady()
	expect.NoError(t, err)
	expect.Equal(t, "the job", fmt.Sprint(first, string(got), other.job(id, "pri")), fmt.Sprint(id, body, "4294967295"))
}
