//go:build unix

package command_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// scriptSite works its queue with a plain command that runs each payload as a shell script.
func scriptSite(t *testing.T, url string) *site {
	s := &site{t: t, Rig: rig.New(t, queuemanager.Config{URL: url}, queuemanager.Options{})}
	s.Start(slmq.HandleAny(command.Shell(t, `eval "$(cat)"`)), "q")
	return s
}

func script(text string, options ...slmq.Option) slmq.Task {
	return slmq.NewTask("job", []byte(text), options...)
}

const toResult = ` >&"$SLMQ_RESULT_FD"`

func TestACommandSetsAResultWithoutAFile(t *testing.T) {
	url := rig.SQLite(t)
	t.Setenv("TMPDIR", "/no/such/directory")
	s := scriptSite(t, url)
	for text, want := range map[string]string{
		`echo '{"n": 1}'` + toResult:                         `{"n": 1}`,
		`echo two words` + toResult:                          "two words\n",
		`echo null` + toResult:                               "",
		`echo only output`:                                   "",
		`cat <&"$SLMQ_GRAPH_FD"` + toResult:                  "{}",
		`echo 1` + toResult + `; sleep 1 > /dev/null 2>&1 &`: "1",
	} {
		outcome := s.run([]byte(text))
		expect.NoError(t, outcome.Err)
		expect.Equal(t, text, string(outcome.Result), want)
	}
	expect.ErrorContains(t, s.run([]byte(`head -c 10000000 /dev/zero`+toResult)).Err, "over the limit of 64 KiB")
	expect.ErrorContains(t, s.run([]byte(`echo 1`+toResult+`; exit 1`)).Err, "exit status 1")
}

func TestOnlyACommandThatSetsAResultNeedsAStore(t *testing.T) {
	t.Parallel()
	s := scriptSite(t, "memory:")
	expect.NoError(t, s.run([]byte("echo output")).Err)
	expect.ErrorContains(t, s.run([]byte("echo 1"+toResult)).Err, "store")
}

func TestACommandReadsTheResultsOfItsGraph(t *testing.T) {
	t.Parallel()
	s := scriptSite(t, rig.SQLite(t))
	root, err := s.queue().PushTask(t.Context(), script("echo 1"+toResult, slmq.Children(
		script("printf hi"+toResult, slmq.Name("bytes")),
		script("true", slmq.Name("none")),
		script("exit 65", slmq.Name("skipped")),
		slmq.Graph(script(`cat <&"$SLMQ_GRAPH_FD"`+toResult)).With(slmq.After("bytes", "none", "skipped")),
	)))
	expect.NoError(t, err)
	expect.Eventually(t, "the first three children have run", func() bool {
		return len(s.Outcomes()) == 4 && s.status(root).Status == adapters.Failed
	})
	queue, err := inspect.New(s.Manager).Queue("q")
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(queue.Change(t.Context(), adapters.Change{Action: adapters.Skip}, root)...))

	expect.Eventually(t, "the last has run", func() bool { return len(s.Outcomes()) == 5 })
	expect.Equal(t, "what it read", string(s.Outcomes()[4].Result),
		`{"after":{"bytes":{"result_base64":"aGk="},"none":{},"skipped":{"skipped":true}},"parent":{"result":1}}`)
}

func TestACommandNeedNotReadResultsThatOverfillThePipe(t *testing.T) {
	t.Parallel()
	s := scriptSite(t, rig.SQLite(t))
	large := fmt.Sprintf("head -c %d /dev/zero%s", 64<<10, toResult)
	root, err := s.queue().PushTask(t.Context(), script(large, slmq.Children(script("true"))))
	expect.NoError(t, err)
	_, err = s.queue().Wait(t.Context(), root)
	expect.NoError(t, err)
}

// The queue is offline because a store would take long over so many bytes.
func TestResultsOverTheLimitBuryOnlyTheTasksThatWouldGetThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{config: queuemanager.Config{URL: "offline:"}})
	shell := command.Shell(t, `eval "$(cat)"`)
	var warm, reads, ignores error
	s.RunOffline([]slmq.Handler{
		rig.Job(func(ctx context.Context, _ int) error { return slmq.Current(ctx).SetResult(make([]byte, 64<<10)) }),
		slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, _ slmq.RawPayload) error {
			warm = s.job.Execute(ctx, nil)
			reads = shell.Execute(ctx, []byte(`cat <&"$SLMQ_GRAPH_FD" > /dev/null`))
			ignores = shell.Execute(ctx, []byte("true"))
			return nil
		})),
	})
	parts := slmq.Graph(slices.Repeat([]slmq.Task{slmq.NewTask("job", 0)}, 1025)...).With(slmq.Name("parts"))
	_, err := s.queue().PushTask(t.Context(), slmq.Graph(parts, slmq.NewTask("last", nil, slmq.After("parts"))))
	expect.NoError(t, err, ignores)
	for _, err := range []error{warm, reads} {
		expect.ErrorContains(t, err, "over the limit of 64 MiB")
		_, buried := errors.AsType[*events.BuryError](err)
		expect.Equal(t, "buried", buried, true)
	}
}
