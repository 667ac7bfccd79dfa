package sqs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// stub answers the real SDK from a script, for what moto cannot be made to do.
// Unless told otherwise, every queue exists and is empty, and every entry succeeds.
type stub struct {
	addr string

	mu       sync.Mutex
	script   map[string]func(request) reply
	requests map[string][]request
}

type request struct {
	QueueURL, QueueName, ReceiveRequestAttemptID            string
	MaxNumberOfMessages, WaitTimeSeconds, VisibilityTimeout int
	Entries                                                 []entry
}

type entry struct {
	ID, MessageBody, ReceiptHandle, MessageGroupID, MessageDeduplicationID string
	DelaySeconds, VisibilityTimeout                                        int
}

type object = map[string]any

type reply struct {
	status int // zero is 200
	date   time.Time
	body   object
	hangUp bool
}

func newStub(t *testing.T) *stub {
	s := &stub{script: map[string]func(request) reply{}, requests: map[string][]request{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.addr = server.Listener.Addr().String()
	return s
}

func (s *stub) on(operation string, answer func(request) reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script[operation] = answer
}

// nextReceive answers one receive, and leaves later ones empty.
func (s *stub) nextReceive(r reply) {
	s.on("ReceiveMessage", func(request) reply {
		s.on("ReceiveMessage", nil)
		return r
	})
}

func (s *stub) seen(operation string) []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[operation]
}

func (s *stub) entries(operation string) (entries []entry) {
	for _, r := range s.seen(operation) {
		entries = append(entries, r.Entries...)
	}
	return entries
}

func (s *stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	operation := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
	var in request
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	s.requests[operation] = append(s.requests[operation], in)
	answer := s.script[operation]
	s.mu.Unlock()

	out := failing("", "", false)(in)
	if answer != nil {
		out = answer(in)
	} else if operation == "GetQueueUrl" {
		out = reply{body: object{"QueueUrl": "http://" + s.addr + "/1/" + in.QueueName}}
	}
	if out.hangUp {
		panic(http.ErrAbortHandler)
	}
	if !out.date.IsZero() {
		w.Header().Set("Date", out.date.UTC().Format(http.TimeFormat))
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.WriteHeader(max(out.status, http.StatusOK))
	_ = json.NewEncoder(w).Encode(out.body) // the client may have gone
}

func refusal(status int, code string) reply {
	return reply{status: status, body: object{"__type": "com.amazonaws.sqs#" + code, "message": code}}
}

func always(r reply) func(request) reply { return func(request) reply { return r } }

// failing answers a batch, in which the entries that mention a text fail.
func failing(text, problem string, senderFault bool) func(request) reply {
	return func(in request) reply {
		var successful, failed []object
		code, message, _ := strings.Cut(problem, ": ")
		for _, e := range in.Entries {
			if text != "" && strings.Contains(e.MessageBody+e.ReceiptHandle, text) {
				failed = append(failed, object{"Id": e.ID, "Code": code, "Message": message, "SenderFault": senderFault})
			} else {
				successful = append(successful, object{"Id": e.ID})
			}
		}
		return reply{body: object{"Successful": successful, "Failed": failed}}
	}
}

// stored is a message as a receive returns it.
func stored(id, header string, sent time.Time, receives int) object {
	return object{
		"MessageId": "sqs-" + id, "ReceiptHandle": "handle-" + id,
		"Body": fmt.Sprintf("slmq/1 job=job&id=%s%s\n{}", id, header),
		"Attributes": object{
			"SentTimestamp":           strconv.FormatInt(sent.UnixMilli(), 10),
			"ApproximateReceiveCount": strconv.Itoa(receives),
		},
	}
}

// backlog serves the tasks m0, m1 and so on, and then nothing.
func backlog(n int) func(request) reply {
	var mu sync.Mutex
	next := 0
	return func(in request) reply {
		var messages []object
		mu.Lock()
		for ; next < n && len(messages) < in.MaxNumberOfMessages; next++ {
			messages = append(messages, stored("m"+strconv.Itoa(next), "", time.Now(), 1))
		}
		mu.Unlock()
		if len(messages) == 0 {
			time.Sleep(time.Duration(in.WaitTimeSeconds) * time.Second)
		}
		return reply{body: object{"Messages": messages}}
	}
}
