package slmq_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/slmq"
)

// slowDriver takes a second for each write, and only then reads the messages.
type slowDriver struct {
	adapters.Driver
	payloads journal
}

func (d *slowDriver) Resolve(string) (*slmq.Backend, error) { return &slmq.Backend{Driver: d}, nil }

func (d *slowDriver) Send(_ context.Context, messages []adapters.Message) []error {
	time.Sleep(time.Second)
	for _, m := range messages {
		d.payloads.add(string(m.Payload))
	}
	return nil
}

func TestAPushThatGivesUpLeavesTheCallerItsBuffer(t *testing.T) {
	for name, payload := range map[string]func([]byte) any{
		"bytes":      func(buffer []byte) any { return buffer },
		"RawPayload": func(buffer []byte) any { return slmq.RawPayload(buffer) },
		"RawMessage": func(buffer []byte) any { return json.RawMessage(buffer) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				inner, err := new(memory.Server).Open(adapters.QueueSpec{Name: "q"})
				expect.NoError(t, err)
				driver := &slowDriver{Driver: inner}
				queue := slmq.NewPusher(slmq.PusherConfig{Queues: driver}).Queue("q")
				go func() { _, _ = queue.Push(t.Context(), "job", 1) }()
				synctest.Wait()

				// This push waits for the first, and its context ends during its own write.
				ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
				defer cancel()
				buffer := []byte("222")
				_, err = queue.Push(ctx, "job", payload(buffer))
				copy(buffer, "999")
				if !errors.Is(err, slmq.ErrUnreachable) || !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v", err)
				}
				if _, err := queue.Push(ctx, "job", 3); errors.Is(err, slmq.ErrUnreachable) || !errors.Is(err, ctx.Err()) {
					t.Errorf("with a context that had ended already: %v", err)
				}
				time.Sleep(time.Minute)
				if got := driver.payloads.String(); got != "1 222" {
					t.Errorf("the broker got %q", got)
				}
			})
		})
	}
}

func TestATaskDoesNotPassForJSON(t *testing.T) {
	task := slmq.NewTask("next", 1)
	_, writing := json.Marshal(task)
	reading := json.Unmarshal([]byte(`{"job": "next"}`), &task)
	plain(t, func(t *testing.T, r *rig.Rig) {
		_, pushing := r.Pusher().Queue("q").Push(t.Context(), "job", struct{ Next slmq.Task }{task})
		for _, err := range []error{writing, reading, pushing} {
			if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "Children") {
				t.Errorf("got %v", err)
			}
		}
	})
}
