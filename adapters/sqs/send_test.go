package sqs_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestAFailedEntryIsReportedToItsOwnCaller(t *testing.T) {
	t.Parallel()
	for problem, passing := range map[string]bool{"InternalError": true, "InvalidMessageContents": false} {
		s := newStub(t)
		s.on("SendMessageBatch", failing("m013", problem, !passing))
		errs := open(t, urlAt(s.addr), "q").Send(t.Context(), messages(25))
		says(t, errs[13], problem)
		expect.Equal(t, "whether it may pass", errors.Is(errs[13], adapters.ErrUnreachable), passing)
		expect.NoError(t, append(errs[:13], errs[14:]...)...)
	}
}

func TestBatchesKeepToTheLimitsAndRunTogether(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	all := messages(27)
	for i := range 4 {
		all[i].Payload = bytes.Repeat([]byte("x"), 400<<10)
	}
	const requests = 4 // two large messages; two large and eight small; ten; five
	var arrived sync.WaitGroup
	arrived.Add(requests)
	s.on("SendMessageBatch", func(in request) reply {
		arrived.Done()
		arrived.Wait()
		return failing("", "", false)(in)
	})
	expect.NoError(t, open(t, urlAt(s.addr), "q").Send(within(t, testTimeout), all)...)

	for _, r := range s.seen("SendMessageBatch") {
		size := 0
		for _, e := range r.Entries {
			size += len(e.MessageBody)
		}
		if len(r.Entries) > 10 || size > 1<<20 {
			t.Errorf("a batch has %d entries and %d bytes", len(r.Entries), size)
		}
	}
	expect.Equal(t, "the entries", len(s.entries("SendMessageBatch")), len(all))
}

func TestAFIFOSendStopsAtAFailure(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("SendMessageBatch", failing("m009", "InternalError", false))
	errs := open(t, urlAt(s.addr), "q.fifo").Send(t.Context(), messages(25))
	expect.NoError(t, errs[:9]...)
	expect.ErrorIs(t, errs[9], adapters.ErrUnreachable)
	for _, err := range errs[10:] {
		expect.ErrorIs(t, err, adapters.ErrNotSent)
	}
	expect.Equal(t, "the requests", len(s.seen("SendMessageBatch")), 1)
}

func TestTheQueuesOwnSizeLimitApplies(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("GetQueueAttributes", always(reply{body: object{"Attributes": object{"MaximumMessageSize": "2048"}}}))
	q, m := open(t, urlAt(s.addr), "q"), message("big")
	m.Payload = bytes.Repeat([]byte("x"), 2048)
	tooLarge, refused := errors.AsType[*adapters.TooLargeError](errors.Join(q.Send(t.Context(), []adapters.Message{m})...))
	expect.Equal(t, "refused", refused, true)

	m.Payload = m.Payload[tooLarge.Size-tooLarge.Limit-1:]
	says(t, errors.Join(q.Send(t.Context(), []adapters.Message{m})...), "offload")
	m.Payload = m.Payload[1:]
	q.send(m)
}

func TestAnyTextMakesAGroupThatSQSTakes(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	fair, fifo := open(t, urlAt(s.addr), "q"), open(t, urlAt(s.addr), "q.fifo")
	allowed := regexp.MustCompile(`^[!-~]{1,128}$`)
	texts := map[string]string{}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringN(1, 200, -1), rapid.StringMatching(`[!-~]{120,135}`)).Draw(t, "text")
		fair.send(adapters.Message{Job: "job", Key: text})
		fifo.send(adapters.Message{Job: "job", Group: text, Dedup: text})
		entries := s.entries("SendMessageBatch")
		tenant, ordered := entries[len(entries)-2], entries[len(entries)-1]
		group := tenant.MessageGroupID
		if !allowed.MatchString(group) || allowed.MatchString(text) && group != text || ordered.MessageGroupID != group || ordered.MessageDeduplicationID != group {
			t.Fatalf("got %+v and %+v", tenant, ordered)
		}
		if other, taken := texts[group]; taken && other != text {
			t.Fatalf("%q has the same group", other)
		}
		texts[group] = text
	})
}

func verdict(err error) string {
	switch {
	case err == nil:
		return "sent"
	case errors.Is(err, adapters.ErrNotSent):
		return "not sent"
	case errors.Is(err, adapters.ErrUnreachable):
		return "maybe sent"
	}
	return "refused"
}

func TestAFailedSendSaysWhetherItMayHaveHadItsEffect(t *testing.T) {
	t.Parallel()
	throttled, lost := refusal(400, "RequestThrottled"), reply{hangUp: true}
	accepted := reply{body: object{"Successful": []object{{"Id": "0"}}}}
	for name, c := range map[string]struct {
		replies []reply // the last one repeats
		want    string
	}{
		"a hiccup":                     {[]reply{refusal(500, "InternalError"), accepted}, "sent"},
		"throttling":                   {[]reply{throttled}, "not sent"},
		"server errors":                {[]reply{refusal(500, "InternalError")}, "maybe sent"},
		"lost replies":                 {[]reply{lost}, "maybe sent"},
		"a lost reply then throttling": {[]reply{lost, throttled}, "maybe sent"},
		"a reply that says nothing":    {[]reply{{body: object{}}}, "maybe sent"},
		"no permission":                {[]reply{refusal(403, "AccessDenied")}, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStub(t)
			s.on("SendMessageBatch", func(request) reply { return c.replies[min(len(s.seen("SendMessageBatch")), len(c.replies))-1] })
			err := errors.Join(open(t, urlAt(s.addr), "q").Send(t.Context(), messages(1))...)
			if got := verdict(err); got != c.want {
				t.Fatalf("%s, want %s: %v", got, c.want, err)
			}
		})
	}
}

func TestNothingIsSentToAServerThatIsDown(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	front := httptest.NewUnstartedServer(s)
	front.Config.SetKeepAlivesEnabled(false) // on a stale connection, nobody can tell
	front.Start()
	q := open(t, urlAt(front.Listener.Addr().String()), "q")
	q.send(message("first"))
	front.Close()
	for _, err := range q.Send(t.Context(), messages(900)) {
		expect.ErrorIs(t, err, adapters.ErrNotSent)
	}
}

func TestAFailedLookUpSendsNothing(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	s.on("GetQueueUrl", always(refusal(503, "ServiceUnavailable")))
	expect.ErrorIs(t, open(t, urlAt(s.addr), "q").Send(t.Context(), messages(1))[0], adapters.ErrNotSent)
}

func TestAWebServerIsNotTakenForSQS(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	says(t, errors.Join(open(t, urlAt(strings.TrimPrefix(server.URL, "http://")), "q").Send(t.Context(), messages(1))...), "is the endpoint SQS?")
}

func TestOneDeadlineClearsEverySilentConnection(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	proxy := testserver.NewProxy(t, s.addr)
	q := open(t, urlAt(proxy.Addr), "q")
	var arrived sync.WaitGroup
	arrived.Add(4)
	s.on("SendMessageBatch", func(in request) reply {
		arrived.Done()
		arrived.Wait()
		return failing("", "", false)(in)
	})
	q.send(messages(40)...)
	s.on("SendMessageBatch", nil)

	proxy.Stall()
	expect.Equal(t, "the verdict", verdict(q.Send(within(t, testTimeout/60), messages(1))[0]), "maybe sent")
	expect.NoError(t, q.Send(within(t, testTimeout), messages(1))...)
}
