package offload_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/decorator/offload"
	"github.com/slmq/go-slmq/internal/support/nowait"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestABlobLastsUntilItsTaskSucceeds(t *testing.T) {
	t.Parallel()
	onBrokersThatPurge(t, func(t *testing.T, start func() adapters.Driver) {
		q := wrap(t, start(), t.TempDir())
		m := q.push("a", 20<<20)
		expect.NoError(t, q.settle(q.carries(q.take(), m), adapters.Release))
		expect.NoError(t, q.settle(q.carries(q.take(), m), adapters.Bury))
		if task, err := q.Find(t.Context(), "a"); err != nil || !bytes.Equal(task.Payload, m.Payload) {
			t.Fatalf("the buried task has %d bytes, %v", len(task.Payload), err)
		}
		q.change(adapters.Retry, "a")
		expect.NoError(t, q.settle(q.carries(q.take(), m), adapters.Done))
		q.hasFiles(0)
	})
}

func TestOnlyWhatIsTooLargeIsOffloadedAndTheOrderIsKept(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		q := open(t, t.TempDir())
		var all []adapters.Message
		var want []string
		large := 0
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 100, limit / 2, limit, limit + 1, 3 * limit}), 1, 8).Draw(rt, "sizes") {
			all, want = append(all, message(fmt.Sprint(i), size)), append(want, fmt.Sprint(i))
			if size > limit {
				large++
			}
		}
		errs := q.Send(t.Context(), all)
		files, _ := os.ReadDir(q.dir)
		if errs != nil || len(files) != large || !slices.Equal(q.inner.sent, want) {
			rt.Fatalf("sent %v (%v), with %d blobs for %d large payloads", q.inner.sent, errs, len(files), large)
		}
	})
}

func TestNoTaskOvertakesOneOfItsGroupThatMayBeSentAgain(t *testing.T) {
	t.Parallel()
	q := open(t, t.TempDir())
	q.inner.beforeSend = func() error {
		q.inner.beforeSend = nil
		return adapters.ErrUnreachable
	}
	large, grouped, debounced := message("large", limit+1), message("grouped", 1), message("debounced", 1)
	large.Group, grouped.Group = "group", "group"
	debounced.Plan = &adapters.Plan{Debounce: "key"}
	errs := q.Send(t.Context(), []adapters.Message{large, grouped, message("plain", 1), debounced})
	expect.Equal(t, "the tasks sent", q.inner.sent, []string{"plain"})
	for i, want := range []error{adapters.ErrUnreachable, adapters.ErrNotSent, nil, adapters.ErrNotSent} {
		expect.ErrorIs(t, errs[i], want)
	}
}

func TestTheLimitIsThatOfOffloading(t *testing.T) {
	t.Parallel()
	q := wrap(t, connect(t, sqs.Adapter{}, "sqs:?endpoint=http://127.0.0.1:"+testserver.FreePort(t)), t.TempDir())
	m := adapters.Message{ID: "a", Job: "job", Payload: make([]byte, q.Capabilities().MaxPayload+1)}
	got, _ := errors.AsType[*adapters.TooLargeError](errors.Join(q.Send(t.Context(), []adapters.Message{m})...))
	if want := (adapters.TooLargeError{Size: 256<<20 + 1, Limit: 256 << 20, Offloaded: true}); got == nil || *got != want {
		t.Fatalf("got %v, want %v", got, &want)
	}
	q.hasFiles(0)
}

func TestABlobStaysIfItsMessageMayHaveBeenSent(t *testing.T) {
	t.Parallel()
	for failure, files := range map[error]int{
		adapters.ErrNotSent: 0, errors.ErrUnsupported: 0, nowait.ErrWouldWait: 0,
		adapters.ErrUnreachable: 1, context.Canceled: 1, errors.Join(nowait.ErrWouldWait, adapters.ErrUnreachable): 1,
	} {
		q := open(t, t.TempDir())
		q.inner.beforeSend = func() error { return failure }
		is(t, "Send", q.Send(t.Context(), []adapters.Message{message("a", limit+1)})[0], failure)
		q.hasFiles(files)
	}
}

func TestARefusedSuccessKeepsTheBlob(t *testing.T) {
	t.Parallel()
	q := open(t, t.TempDir())
	m := q.push("a", limit+1)
	d := q.take()
	q.change(adapters.Cancel, "a")
	is(t, "Done", q.settle(d, adapters.Done), adapters.ErrLeaseLost)
	q.change(adapters.Retry, "a")
	expect.NoError(t, q.settle(q.carries(q.take(), m), adapters.Done))

	if task, err := q.Find(t.Context(), "a"); err != nil || task.Status != adapters.Finished {
		t.Fatalf("a finished task, whose blob is gone: %+v, %v", task, err)
	}
}

func TestADeletionTakesItsOwnBlob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	q, other := open(t, dir), open(t, dir)
	q.push("deleted", limit+1)
	kept, theirs := q.push("kept", limit+1), other.push("deleted", limit+1)
	q.change(adapters.Delete, "deleted")
	q.hasFiles(2)
	q.carries(q.take(), kept)
	other.carries(other.take(), theirs)
}

func TestADeletionThroughAnotherURLTakesTheBlob(t *testing.T) {
	t.Parallel()
	q := open(t, t.TempDir())
	q.push("deleted", limit+1)
	store, err := blobs.Dir(q.dir)
	expect.NoError(t, err)
	operator := adapters.Inspect(offload.Wrap(q.inner, store, "the same queue, with another password"))
	expect.NoError(t, batch.First(operator.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{"deleted"})))
	q.hasFiles(0)
}

func TestQueuesThatShareAPrefixDeleteOnlyTheirOwnBlobs(t *testing.T) {
	t.Parallel()
	onBrokersThatPurge(t, func(t *testing.T, start func() adapters.Driver) {
		dir := t.TempDir()
		q, other := wrap(t, start(), dir), wrap(t, start(), dir)
		theirs := other.push("deleted", 2<<20)
		for _, id := range []string{"deleted", "buried"} {
			q.push(id, 2<<20)
			expect.NoError(t, q.settle(q.take(), adapters.Bury))
		}
		q.push("waiting", 2<<20)

		q.change(adapters.Delete, "deleted")
		q.hasFiles(3)
		expect.NoError(t, q.Purge(t.Context()))
		q.hasFiles(1)
		other.carries(other.take(), theirs)
	})
}

func TestAPurgeOnBeanstalkdSparesTheBlobOfARunningTask(t *testing.T) {
	t.Parallel()
	q := wrap(t, onBeanstalkd(t), t.TempDir())
	m := q.push("running", 1<<20)
	running := q.take()
	delayed := message("delayed", 1<<20)
	delayed.Delay = time.Hour
	expect.NoError(t, q.Send(t.Context(), []adapters.Message{delayed})...)

	expect.NoError(t, q.Purge(t.Context()))
	q.hasFiles(1)
	expect.NoError(t, q.settle(running, adapters.Release))
	q.carries(q.take(), m)
}

func TestOnlyAMissingOrCorruptBlobBuries(t *testing.T) {
	t.Parallel()
	q := open(t, filepath.Join(t.TempDir(), "blobs"))
	q.push("a", limit+1)
	d, file := q.take(), q.hasFiles(1)[0]
	load := func() error {
		_, err := d.Load(t.Context())
		return err
	}
	expect.NoError(t, os.WriteFile(file, make([]byte, limit+1), 0o600))
	is(t, "a corrupt blob", load(), adapters.ErrNotFound)
	expect.NoError(t, os.Remove(file))
	is(t, "a missing blob", load(), adapters.ErrNotFound)
	expect.NoError(t, os.Remove(q.dir))
	if err := load(); err == nil || errors.Is(err, adapters.ErrNotFound) {
		t.Fatalf("a missing store: %v", err)
	}
}

type down struct{ blobs.Store }

func (down) Put(context.Context, string, []byte) error { return adapters.ErrUnreachable }

func TestAStoreThatIsDownFailsOnlyLargePushes(t *testing.T) {
	t.Parallel()
	inner := open(t, t.TempDir()).inner
	errs := offload.Wrap(inner, down{}, "q").Send(t.Context(), []adapters.Message{message("a", limit+1), message("b", 1)})
	is(t, "the large one", errs[0], adapters.ErrNotSent)
	if errs[1] != nil || !slices.Equal(inner.sent, []string{"b"}) {
		t.Fatalf("sent %v: %v", inner.sent, errs)
	}
}

func TestAForgedReferenceReachesNoOtherFile(t *testing.T) {
	t.Parallel()
	q := open(t, t.TempDir())
	expect.NoError(t, os.WriteFile(filepath.Join(q.dir, "notes"), nil, 0o600))
	const sumOfNothing = ".sha256-e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	for i, reference := range []string{"notes", "notes" + sumOfNothing, "../" + filepath.Base(q.dir) + "/notes" + sumOfNothing, strings.Repeat("x", 5000)} {
		m := message(fmt.Sprint(i), 0)
		m.Blob = reference
		expect.NoError(t, q.Send(t.Context(), []adapters.Message{m})...)
		d := q.take()
		_, err := d.Load(t.Context())
		is(t, reference, err, adapters.ErrNotFound)
		expect.NoError(t, q.settle(d, adapters.Done))
		q.hasFiles(1)
	}
}
