//go:build unix

package command_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestACommandReadsMetadataOfAnySize(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	const limit = 64<<10 - len("k")
	for name, c := range map[string]struct{ value, source string }{
		"letters":            {strings.Repeat("a", limit), "variable"},
		"markup":             {strings.Repeat("<", limit), "variable"},
		"the most that fits": {strings.Repeat(`"`, 65522), "variable"},
		"one byte more":      {strings.Repeat(`"`, 65522) + "a", "file"},
		"control characters": {strings.Repeat("\x00", limit), "file"},
	} {
		var out bytes.Buffer
		job := command.Shell(t, `if [ -n "$SLMQ_TASK_METADATA_FILE" ]
			then echo file; cat "$SLMQ_TASK_METADATA_FILE"
			else echo variable; printf %s "$SLMQ_TASK_METADATA"
			fi`)
		job.Stdout = &out
		r := rig.New(t, queuemanager.Config{URL: "offline:"}, queuemanager.Options{})
		r.RunOffline([]slmq.Handler{slmq.HandleAny(job)})
		if _, err := r.Pusher().Queue("q").Push(t.Context(), "job", nil, slmq.Metadata("k", c.value)); err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}

		source, text, _ := strings.Cut(out.String(), "\n")
		var got map[string]string
		err := json.Unmarshal([]byte(text), &got)
		if err != nil || got["k"] != c.value || source != c.source {
			t.Errorf("%s: read %d bytes from the %s: %v", name, len(got["k"]), source, err)
		}
	}
	if left, err := os.ReadDir(temporary); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
