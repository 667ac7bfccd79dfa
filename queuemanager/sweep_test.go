package queuemanager_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

// oldBlob stores a blob of two days ago, and returns its name.
func oldBlob(t *testing.T, dir, task string) string {
	name := blobname.New("q", task, 0)
	expect.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	expect.NoError(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-48*time.Hour)))
	return name
}

func TestASweepSparesTheBlobsOfListedTasks(t *testing.T) {
	dir := t.TempDir()
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Offload: dir}}, queuemanager.Options{})
	var messages []adapters.Message
	for id, delay := range map[string]time.Duration{"waiting": 0, "delayed": time.Hour, "failed": 0} {
		reference := oldBlob(t, dir, id) + ".sha256-" + strings.Repeat("0", 64)
		messages = append(messages, adapters.Message{ID: id, Job: "job", Profile: adapters.DefaultProfile, Delay: delay, Blob: reference})
	}
	expect.NoError(t, errors.Join(r.Driver("q").Send(t.Context(), messages)...))
	cancel := adapters.Change{Action: adapters.Cancel}
	expect.NoError(t, errors.Join(adapters.Inspect(r.Driver("q")).Change(t.Context(), cancel, []string{"failed"})...))
	leftover := oldBlob(t, dir, "gone")

	swept, err := r.Sweep(t.Context(), dir, 24*time.Hour)
	expect.NoError(t, err)
	if _, err := os.Stat(filepath.Join(dir, leftover)); swept.Blobs != 1 || err == nil {
		t.Errorf("swept %+v, want only the leftover", swept)
	}
}

func TestASweepDeletesNothingWhileABrokerIsDown(t *testing.T) {
	dir := t.TempDir()
	down := "beanstalk://127.0.0.1:" + testserver.FreePort(t)
	config := queuemanager.Config{URL: down, Queues: map[string]queuemanager.QueueConfig{"q": {Offload: dir}}}
	r := rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{beanstalk.Adapter{}}})
	blob := oldBlob(t, dir, "perhaps buried")

	if _, err := r.Sweep(t.Context(), dir, 24*time.Hour); !errors.Is(err, adapters.ErrUnreachable) {
		t.Errorf("got the error %v", err)
	}
	_, err := os.Stat(filepath.Join(dir, blob))
	expect.NoError(t, err)
}

func TestASweepDeletesNothingIfItFindsNoQueue(t *testing.T) {
	for name, c := range map[string]struct {
		queues     map[string]queuemanager.QueueConfig
		inspecting bool // the database is not created
	}{
		"in an empty database":              {},
		"without a database":                {inspecting: true},
		"without a listed queue's database": {map[string]queuemanager.QueueConfig{"q": {}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t), Queues: c.queues}, queuemanager.Options{Inspecting: c.inspecting})
			blob := oldBlob(t, dir, "in another database")

			_, err := r.Sweep(t.Context(), dir, 24*time.Hour)
			expect.ErrorContains(t, err, "nothing was swept")
			_, err = os.Stat(filepath.Join(dir, blob))
			expect.NoError(t, err)
		})
	}
}
