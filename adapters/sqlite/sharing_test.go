package sqlite_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestProcessesRaceToCreateAndShareAFile(t *testing.T) {
	const processes, each = 6, 50
	if path := os.Getenv("SLMQ_TEST_SHARED_FILE"); path != "" {
		q := open(t, connect(t, sqlite.Adapter{}, path), "q")
		for range each {
			q.send(messages(1)...)
			held := q.exchange(nil, adapters.Claim{Max: 1})
			q.exchange(held, adapters.Claim{})
			fmt.Println("ran", held[0].ID)
		}
		return
	}

	t.Parallel()
	path := newPath(t)
	var children []*exec.Cmd
	for range processes {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.Stdout = append(os.Environ(), "SLMQ_TEST_SHARED_FILE="+path), new(bytes.Buffer)
		testserver.DieWithParent(cmd)
		expect.NoError(t, cmd.Start())
		children = append(children, cmd)
	}
	ran := map[string]bool{}
	for _, cmd := range children {
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v: %s", err, cmd.Stdout)
		}
		for line := range strings.Lines(fmt.Sprint(cmd.Stdout)) {
			if id, ok := strings.CutPrefix(line, "ran "); ok {
				ran[id] = true
			}
		}
	}
	counts := open(t, connect(t, sqlite.Adapter{}, path), "q").stats().Counts
	if len(ran) != processes*each || counts[adapters.Finished] != processes*each {
		t.Errorf("%d different tasks ran, want %d; the counts are %v", len(ran), processes*each, counts)
	}
}

func TestCallsWaitForTheLockUntilTheirDeadline(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	q := open(t, connect(t, sqlite.Adapter{}, path), "q")
	q.send(messages(1)...)
	db := outsider(t, path)
	_, err := db.Exec(`BEGIN IMMEDIATE`)
	expect.NoError(t, err)

	patient := make(chan []error)
	go func() { patient <- q.Send(t.Context(), messages(1)) }()
	for name, call := range map[string]func(context.Context) error{
		"send": func(ctx context.Context) error { return batch.First(q.Send(ctx, messages(1))) },
		"claim": func(ctx context.Context) error {
			_, err := q.Exchange(ctx, nil, adapters.Claim{Max: 1, Lease: time.Hour})
			return err
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err := call(ctx); !errors.Is(err, adapters.ErrNotSent) {
			t.Errorf("%s gave %v, want ErrNotSent", name, err)
		}
		cancel()
	}
	if n := q.stats().Counts[adapters.Waiting]; n != 1 {
		t.Errorf("%d tasks wait while the lock is held, want 1", n)
	}

	_, err = db.Exec(`COMMIT`)
	expect.NoError(t, err)
	expect.NoError(t, batch.First(<-patient))
	if counts := q.stats().Counts; counts[adapters.Waiting] != 2 {
		t.Errorf("the counts are %v: a call that gave up has had an effect", counts)
	}
}
