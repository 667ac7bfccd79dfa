package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/slmq"
)

// A task file is pushed in batches of at most this much, which bounds the memory.
const (
	batchTasks = 1000
	batchBytes = 8 << 20
)

// pushFile reads the file twice: to check every line, and then to push.
func (c *pushCommand) pushFile(ctx context.Context) error {
	if _, err := c.app.queues.Resolve(c.queue); err != nil {
		return err
	}
	file, err := openInput(c.file)
	if err != nil {
		return err
	}
	defer file.Close()

	again, first := file, io.Reader(file)
	if _, regular := regularSize(file); !regular { // a pipe can be read only once
		if again, err = os.CreateTemp("", "slmq-tasks-"); err != nil {
			return fmt.Errorf("keeping the tasks while they are checked: %w", err)
		}
		if os.Remove(again.Name()) != nil { // Windows removes no open file
			defer os.Remove(again.Name())
		}
		defer again.Close()
		first = io.TeeReader(file, again)
	}
	start, err := again.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	total, queues, err := c.checkFile(ctx, first)
	if err != nil || total == 0 {
		return err
	}
	if _, err := again.Seek(start, io.SeekStart); err != nil {
		return err
	}
	return c.deliver(ctx, queues, func(ctx context.Context) error { return c.sendFile(ctx, again, total) })
}

// checkFile returns the number of tasks, and the queues that they go to.
func (c *pushCommand) checkFile(ctx context.Context, file io.Reader) (total int64, queues []string, err error) {
	var checked atomic.Int64
	if c.file != "-" || !isTerminal(os.Stdin) {
		defer c.console.showProgress(ctx, func(context.Context) (float64, string) {
			return -1, humanize.Comma(checked.Load()) + " tasks checked"
		})()
	}
	named := map[string]bool{}
	for entry, err := range taskfile.Read(file) {
		if err != nil {
			return 0, nil, misused("%s: %w; nothing was pushed", c.fileName(), err)
		}
		if err := c.check(entry.Task.With(c.options...)); err != nil {
			return 0, nil, fmt.Errorf("%s: line %d: %w; nothing was pushed", c.fileName(), entry.Line, err)
		}
		named[cmp.Or(entry.Queue, c.queue)] = true
		checked.Add(1)
	}
	if checked.Load() == 0 {
		c.tell(zap.WarnLevel, c.fileName()+" has no task")
	}
	return checked.Load(), slices.Collect(maps.Keys(named)), nil
}

func (c *pushCommand) fileName() string {
	if c.file == "-" {
		return "standard input"
	}
	return c.file
}

func (c *pushCommand) sendFile(ctx context.Context, file io.Reader, total int64) error {
	var sent atomic.Int64
	defer c.console.showProgress(ctx, func(context.Context) (float64, string) {
		return float64(sent.Load()) / float64(total), fmt.Sprintf("%s of %s pushed", humanize.Comma(sent.Load()), humanize.Comma(total))
	})()

	var (
		entries []taskfile.Entry
		size    int
	)
	for entry, err := range taskfile.Read(file) {
		if err != nil {
			break
		}
		entries, size = append(entries, entry), size+entry.Size
		last := sent.Load()+int64(len(entries)) == total
		if len(entries) < batchTasks && size < batchBytes && !last {
			continue
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%s: interrupted; the tasks from line %d on were not pushed", c.fileName(), entries[0].Line)
		}
		if err := c.sendBatch(ctx, entries); last {
			return err // what was appended since is unchecked
		} else if err != nil {
			return fmt.Errorf("%w\nthe tasks after line %d were not pushed", err, entry.Line)
		}
		sent.Add(int64(len(entries)))
		entries, size = entries[:0], 0
	}
	return fmt.Errorf("%s changed after it was checked; only its first %d tasks were pushed", c.fileName(), sent.Load())
}

func (c *pushCommand) sendBatch(ctx context.Context, entries []taskfile.Entry) error {
	tasks := make([]slmq.Task, len(entries))
	for i, entry := range entries {
		tasks[i] = entry.Task.With(c.options...)
	}
	if !c.offline {
		ctx = context.WithoutCancel(ctx) // a write that is cut short leaves it unknown what was pushed
	}
	ids, err := c.target().PushTasks(ctx, tasks...)
	var errs []error
	if failed, ok := errors.AsType[*slmq.BatchError](err); ok {
		errs = failed.Errors
	}

	var failures []error
	for i := 0; i < len(entries); i++ {
		err, first := batch.At(errs, i), entries[i]
		if err == nil || errors.Is(err, slmq.ErrDuplicate) {
			c.accept(receipt{ID: ids[i], Queue: cmp.Or(first.Queue, c.queue), Line: first.Line, Duplicate: err != nil})
			continue
		}
		lines := fmt.Sprintf("line %d", first.Line)
		for ; i+1 < len(errs) && errors.Is(errs[i+1], errors.Unwrap(err)); i++ {
			lines = fmt.Sprintf("lines %d to %d", first.Line, entries[i+1].Line)
		}
		failures = append(failures, fmt.Errorf("%s: %s: %w", c.fileName(), lines, err))
	}
	_ = c.out.Flush() // the last flush reports a failure
	return errors.Join(failures...)
}
