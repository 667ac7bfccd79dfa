//go:build unix

package warm

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestEachExampleCountsWords(t *testing.T) {
	for interpreter, script := range map[string]string{"python3": "worker.py", "node": "worker.js", "php": "worker.php"} {
		t.Run(interpreter, func(t *testing.T) {
			t.Parallel()
			source, err := os.ReadFile(script)
			expect.NoError(t, err)
			if lines := bytes.Count(source, []byte("\n")); lines >= 40 {
				t.Errorf("%s has %d lines", script, lines)
			}

			job, err := command.NewWarm(command.WarmConfig{Command: []string{testserver.Program(t, interpreter), script}})
			expect.NoError(t, err)
			config := queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Concurrency: 2}}
			r := rig.New(t, config, queuemanager.Options{})
			r.Start(slmq.HandleAny(job), "texts")
			run := func(task slmq.Task) error {
				id, err := r.Pusher().Queue("texts").PushTask(t.Context(), task)
				expect.NoError(t, err)
				_, err = r.Pusher().Queue("texts").Wait(t.Context(), id)
				return err
			}

			expect.ErrorContains(t, run(slmq.NewTask("count", []byte{0xff})), "the payload must be a string")
			expect.NoError(t, run(slmq.Graph(
				slmq.NewTask("count", "één\ntwee \u2028drie", slmq.Name("short")),
				slmq.NewTask("count", strings.Repeat("wörd ", 200_000), slmq.Name("long")),
				slmq.NewTask("total", nil, slmq.After("short", "long")),
			)))
			outcomes := r.Outcomes()
			expect.Equal(t, "runs", len(outcomes), 4)
			expect.Equal(t, "the total", string(outcomes[3].Result), "200003")
		})
	}
}
