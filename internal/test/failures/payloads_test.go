//go:build unix

package failures

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

// bare is a format whose bodies are the payloads themselves.
type bare struct{ adapters.Format }

func (bare) Encode(m adapters.Message, _ bool) ([]byte, error) { return m.Payload, nil }

// writeRaw puts a body on the queue, and tells whether the broker stores bodies.
func (s *site) writeRaw(body string) bool {
	s.Helper()
	all := allAdapters()
	adapter := all[slices.IndexFunc(all, func(a adapters.Adapter) bool { return slices.Contains(a.Schemes(), s.scheme) })]
	broker, err := adapter.Connect(s.config.URL, adapters.ConnectOptions{})
	s.must(err)
	defer broker.Close()
	driver, err := broker.Open(adapters.QueueSpec{Name: s.queue, Lease: slmq.DefaultLease, Format: bare{}})
	if errors.Is(err, errors.ErrUnsupported) {
		return false
	}
	s.must(err)
	s.must(driver.Send(s.Context(), []adapters.Message{{Payload: []byte(body), Profile: adapters.DefaultProfile}})...)
	return true
}

func malformedMessagesAreBuriedWhole(s *site) {
	good := []string{s.push(order{Label: "before"})}
	var bad []string
	for i, payload := range []string{"", `{"Label":"cut o`, `{"Label":5}`} {
		m := adapters.Message{ID: fmt.Sprint("malformed", i), Job: obey.Name(), Payload: []byte(payload), Profile: adapters.DefaultProfile}
		s.must(s.driver().Send(s.Context(), []adapters.Message{m})...)
		bad = append(bad, payload)
		if (payload != "" || s.scheme != "sqs") && s.writeRaw(payload) { // SQS takes no empty body
			bad = append(bad, payload)
		}
	}
	good = append(good, s.push(order{Label: "after"}))

	worker := s.worker()
	s.await(succeeded, good...)
	buried := s.awaitRest(len(bad))
	worker.stop()
	expect.Equal(s, "the runs", len(s.journal(started)), len(good))
	expect.Equal(s, "the burials in the log", worker.logged("task buried"), len(bad))

	s.change(adapters.Retry, slices.Collect(maps.Keys(buried))...)
	var kept []string
	s.eventually("the retried tasks", func() bool {
		reply, err := s.driver().Exchange(s.Context(), nil, adapters.Claim{Max: 10, Lease: testTimeout})
		s.must(err)
		for _, d := range reply.Deliveries {
			kept = append(kept, string(d.Payload))
		}
		return len(kept) >= len(bad)
	})
	slices.Sort(kept)
	slices.Sort(bad)
	expect.Equal(s, "the bytes that were kept", kept, bad)
}

func uglyErrorsAreCleaned(s *site) {
	type pair struct{ once, thrice, mentions string }
	var pairs []pair
	for ending, mentions := range map[ending]string{withBadText: "text", withHugeError: "ééé", withPanic: "42"} {
		o := order{Label: string(ending), Ending: ending}
		pairs = append(pairs, pair{s.push(o, slmq.Attempts(1)), s.push(o, slmq.Attempts(3)), mentions})
	}
	worker := s.worker()
	buried := s.awaitRest(2 * len(pairs))
	worker.stop()
	for _, p := range pairs {
		text := buried[p.thrice].Error
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") || !strings.Contains(text, p.mentions) || len(text) > 8<<10 {
			s.Errorf("got an error of %d bytes, %.100q; want a clean one with %q", len(text), text, p.mentions)
		}
		atMost(s, "the error's length after three attempts", len(text), len(buried[p.once].Error))
		expect.Equal(s, "the runs", len(s.journal(started).of(p.thrice)), 3)
	}
	atMost(s, "the size of the log", len(worker.Log()), 200<<10)
}

func numbersKeepTheirValues(s *site) {
	const payload = `{"Ints":[9007199254740993,-9223372036854775808,9223372036854775807],"Unsigned":18446744073709551615,"List":[],"Object":{}}`
	s.useStore()
	s.worker()
	typed := numbers{Ints: []int64{1<<53 + 1, -1 << 63, 1<<63 - 1}, Unsigned: 1<<64 - 1, List: []int{}, Object: map[string]int{}}
	ids := s.pushAll(echo.Task(typed, slmq.Delay(time.Second), slmq.Attempts(2)))
	ids = append(ids, strings.TrimSpace(s.command("push", s.queue, echo.Name(), payload, "--delay", "1s", "--attempts", "2").output()))
	s.awaitRest(len(ids))

	for _, id := range ids {
		s.showsPayload("show", s.command("show", s.queue, id).output(), payload)
		s.showsPayload("show --json", s.command("show", s.queue, id, "--json").output(), payload)
		s.showsPayload("the dashboard", s.taskPage(id), payload)
	}
	s.command("retry", s.queue, "--all").output()
	s.eventually("two more attempts at each", func() bool { return len(s.journal(failed)) == 4*len(ids) })
	for _, start := range s.journal(started) {
		expect.Equal(s, "what the job got", start.Note, payload)
	}
}

// taskPage returns the dashboard's page of a task, unescaped.
func (s *site) taskPage(id string) string {
	s.Helper()
	server := httptest.NewServer(dashboard.New(inspect.New(s.own()), dashboard.Options{Queues: []string{s.queue}}))
	defer server.Close()
	response, err := server.Client().Get(server.URL + "/task?queue=" + s.queue + "&id=" + id)
	s.must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	s.must(err)
	return html.UnescapeString(string(page))
}

// showsPayload looks for a payload in a text, however that lays it out.
func (s *site) showsPayload(what, text, payload string) {
	s.Helper()
	if !strings.Contains(strings.Join(strings.Fields(text), ""), payload) {
		s.Errorf("%s does not show %s:\n%s", what, payload, text)
	}
}

func bytesComeBackUpToTheLimit(s *site) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	want := map[string]string{}
	push := func(payload []byte) *slmq.TooLargeError {
		id, err := s.handle().PushTask(s.Context(), checksum.Task(payload))
		tooLarge, ok := errors.AsType[*slmq.TooLargeError](err)
		if !ok {
			s.must(err)
			want[id] = sum(payload)
		}
		return tooLarge
	}
	for _, payload := range [][]byte{every, []byte("😀 é"), []byte("\uffff"), []byte("\r\nline\r\n")} {
		expect.Equal(s, "the refusal of a small payload", push(payload), nil)
	}

	// Each refusal says how much too large the task is, until it fits exactly.
	large := bytes.Repeat([]byte("x"), adapters.MaxPayload+1)
	for refusal := push(large); refusal != nil; refusal = push(large) {
		large = large[:len(large)-(refusal.Size-refusal.Limit)]
	}
	refusal := push(append(large, 'x'))
	if refusal == nil || refusal.Size != refusal.Limit+1 || len(large) < refusal.Limit-1000 {
		s.Fatalf("%d bytes fit, and one more gives %v", len(large), refusal)
	}

	s.worker()
	s.await(succeeded, slices.Collect(maps.Keys(want))...)
	for _, start := range s.journal(started) {
		expect.Equal(s, fmt.Sprint("the checksum at attempt ", start.Attempt), start.Note, want[start.ID])
	}
	s.awaitRest(0)
}
