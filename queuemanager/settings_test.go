package queuemanager_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
)

func TestFormatOptionsReachAFormatThatIsSetElsewhere(t *testing.T) {
	for text, override := range map[string]string{
		"format-options: {sns: true}\nqueues: {q: {format: raw}}": "",
		"queues: {q: {format-options: {sns: true}}}":              "raw",
	} {
		config, err := load(t, text)
		expect.NoError(t, err)
		queue, err := config.Override(queuemanager.Config{Defaults: queuemanager.QueueConfig{Format: override}}).Queue("q")
		if err != nil || queue.Format != "raw" || queue.FormatOptions != "{sns: true}" {
			t.Errorf("%s: got %q with %q, %v", text, queue.Format, queue.FormatOptions, err)
		}
	}
}

func TestAQueuesOwnHistoryNeedsAPlaceToBeKept(t *testing.T) {
	config, err := load(t, "history: {count: 5}\nqueues: {own: {history: {age: 7d}}, inherited: {}}")
	expect.NoError(t, err)
	r := rig.New(t, config, queuemanager.Options{})
	if _, err := r.Resolve("own"); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `"store"`) {
		t.Errorf("got %v", err)
	}
	if _, err := r.Resolve("inherited"); err != nil {
		t.Error(err)
	}
}
