package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/decorator/offload"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/slmq"
)

// pushCommand is a run of "push".
type pushCommand struct {
	*program
	file, payloadFile string
	wait              bool
	flagged           taskfile.Options

	queue   string
	options []slmq.Option // from the flags
	app     *application
	awaited []receipt

	offline    bool            // a job may run inside the push
	ranOffline map[string]bool // by id
}

func (p *program) push() *cobra.Command {
	c := &pushCommand{program: p}
	cmd := &cobra.Command{
		Use:   "push QUEUE (JOB [JSON] | --file TASKS.jsonl)",
		Short: "Queue a task, or a file of tasks",
		Long: `Queue a task and print its id, or queue a file of tasks and print an id a line.

Each line of a task file is a JSON object with "job", and optionally "payload",
"metadata", "queue", "children", "on-finished", "on-failed", and the options below
under their flags' names. The whole file is checked before anything is pushed. An
option on the command line applies to every line, and wins over the line's own.`,
		Example: `  slmq push mail send '{"to": "ann@example.com"}' --delay 10m
  slmq push images resize --payload-file photo.jpg --wait
  slmq push reports build --unique daily --at "2027-01-31 03:00"
  echo '{"job": "send", "payload": {"to": "ann"}, "priority": 5}' | slmq push mail --file -`,
		Args:              c.checkArguments,
		ValidArgsFunction: p.completeQueue,
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("payload-file", "send the bytes of `FILE` as they are; - is standard input", assign(&c.payloadFile, filled))
	flags.Func("file", "push a task for each line of `FILE`; - is standard input", assign(&c.file, filled))
	flags.BoolVar(&c.wait, "wait", false, "block until the tasks and their descendants have ended, and exit 1 if one failed")
	for _, option := range taskfile.Known() {
		flags.Func(option.Name, option.Usage, func(text string) error { return c.flagged.Set(option, text) })
	}
	metadataFlag(flags, &c.flagged)
	p.formatFlag(cmd)
	return cmd
}

func metadataFlag(flags *pflag.FlagSet, options *taskfile.Options) {
	flags.Func("metadata", "attach `KEY=VALUE`; may be repeated", func(pair string) error {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("write KEY=VALUE")
		}
		options.Add(slmq.Metadata(key, value))
		return nil
	})
}

func (c *pushCommand) checkArguments(cmd *cobra.Command, args []string) (err error) {
	c.options, err = c.flagged.List()
	switch {
	case err != nil:
		return err
	case c.file != "" && c.payloadFile != "":
		return errors.New("give --file or --payload-file, not both")
	case c.file != "" && cmd.Flags().Changed("unique"):
		return errors.New(`one unique key would let only the first line through; give each line its own "unique"`)
	case c.file != "" && cmd.Flags().Changed("debounce"):
		return errors.New(`one debounce key would keep only the last line; give each line its own "debounce"`)
	case c.file != "" && cmd.Flags().Changed("dedup"):
		return errors.New(`one deduplication id would let only the first line through; give each line its own "dedup"`)
	case c.file != "":
		return arguments(1, 1)(cmd, args)
	case c.payloadFile != "" && len(args) > 2:
		return errors.New("give the payload as JSON or with --payload-file, not both")
	}
	return arguments(2, 3)(cmd, args)
}

func (c *pushCommand) run(ctx context.Context, args []string) (err error) {
	c.queue = args[0]
	if c.app, err = c.open(pushing); err != nil {
		return err
	}
	defer func() { c.app.close() }()
	if c.file != "" {
		return c.pushFile(ctx)
	}

	payload, err := c.payload(args[2:])
	if err != nil {
		return err
	}
	task := slmq.NewTask(args[1], payload)
	if err := c.check(task.With(c.options...)); err != nil {
		return err
	}
	return c.deliver(ctx, []string{c.queue}, func(ctx context.Context) error {
		id, err := c.target().PushTask(ctx, task.With(c.options...))
		if errors.Is(err, slmq.ErrDuplicate) {
			c.tell(zap.InfoLevel, "nothing was pushed, as task "+id+" holds the unique key")
		} else if err != nil {
			return err
		}
		c.accept(receipt{ID: id, Queue: c.queue, Duplicate: err != nil})
		return nil
	})
}

func (c *pushCommand) target() slmq.Queue { return c.app.queues.Pusher().Queue(c.queue) }

func (c *pushCommand) check(task slmq.Task) error {
	err := c.target().Check(task)
	if _, large := errors.AsType[*slmq.TooLargeError](err); err == nil || large {
		return err
	}
	return usageError{err}
}

func (c *pushCommand) payload(args []string) (any, error) {
	if c.payloadFile != "" {
		return c.readPayload()
	}
	if len(args) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(args[0]), new(json.RawMessage)); err != nil {
		return nil, misused("the payload is not JSON: %w; put it in single quotes, and a text in double quotes within those, or send other data with --payload-file", err)
	}
	return json.RawMessage(args[0]), nil
}

// readPayload reads no more than the queue can take, however long the input is.
func (c *pushCommand) readPayload() ([]byte, error) {
	backend, err := c.app.queues.Resolve(c.queue)
	if err != nil {
		return nil, err
	}
	file, err := openInput(c.payloadFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	limit := max(backend.Driver.Capabilities().MaxPayload, adapters.MaxPayload)
	tooLarge := func(size int) error {
		return &slmq.TooLargeError{Size: size, Limit: limit, Offloaded: limit > adapters.MaxPayload || size > offload.MaxPayload}
	}
	if size, _ := regularSize(file); size > int64(limit) {
		return nil, tooLarge(int(size))
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("stopped reading the input: %w", tooLarge(len(data)))
	}
	return data, err
}

func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError{err}
	}
	return file, nil
}

// regularSize returns the size of a file that has one, unlike a pipe.
func regularSize(file *os.File) (size int64, regular bool) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}

// deliver calls send, with the jobs running if one of the queues may run them
// inside the push, and then waits for the tasks if it is asked to.
func (c *pushCommand) deliver(ctx context.Context, queues []string, send func(context.Context) error) error {
	for _, name := range queues {
		backend, err := c.app.queues.Resolve(name)
		if err != nil {
			return err
		}
		can := backend.Driver.Capabilities()
		if c.wait && !can.Records && !can.Inline {
			return misused(`--wait needs a store; give --store, or set "store" on queue %q, to a SQLite, Postgres or Redis URL`, name)
		}
		c.offline = c.offline || can.Inline || backend.Offline != nil
	}
	if c.wait {
		c.options = append(c.options, slmq.KeepResult())
	}

	ctx, stop := untilSignal(ctx)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // or "| head" would kill the push halfway
	sendAndWait := func() error {
		if err := send(ctx); err != nil {
			return err
		}
		if err := c.out.Flush(); err != nil {
			return fmt.Errorf("everything was pushed, but printing the ids failed: %w", err)
		}
		return c.await(ctx)
	}
	if !c.offline {
		return sendAndWait()
	}
	if err := c.reopenWithJobs(queues); err != nil {
		return err
	}
	return c.app.during(ctx, sendAndWait)
}

// receipt is what a push prints of a task.
type receipt struct {
	ID        string `json:"id"`
	Queue     string `json:"queue"`
	Line      int    `json:"line,omitempty"`
	Duplicate bool   `json:"duplicate,omitempty"`

	// After --wait.
	Status slmq.Status `json:"status,omitempty"`
	Error  string      `json:"error,omitempty"`
}

// accept leaves a failure to print for the end, so that it cuts no file short.
func (c *pushCommand) accept(r receipt) {
	if c.wait {
		if c.awaited = append(c.awaited, r); c.out.json {
			return // the one object of a task comes with its outcome
		}
	}
	_ = c.out.result(r, r.ID)
}
