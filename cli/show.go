package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

// How much of a task is printed for people. JSON has all of it.
const (
	shownBytes       = 4 << 10
	shownDescendants = 200
	shownDepth       = 20
	shownWaits       = 10
)

// showCommand is a run of "show".
type showCommand struct {
	*program
	payload, result, tree bool
}

func (p *program) show() *cobra.Command {
	c := &showCommand{program: p}
	cmd := &cobra.Command{
		Use:   "show QUEUE ID",
		Short: "Show a task with its payload, errors, result and tree",
		Example: `  slmq show mail dcs9b19ksdu8vkfo64l0
  slmq show images dcs9b19ksdu8vkfo64l0 --payload > photo.jpg`,
		Args:              arguments(2, 2),
		ValidArgsFunction: p.completeQueue,
		RunE:              p.inspecting(c.run),
	}
	cmd.Flags().BoolVar(&c.payload, "payload", false, "print only the payload, byte for byte")
	cmd.Flags().BoolVar(&c.result, "result", false, "print only the result, byte for byte")
	cmd.Flags().BoolVar(&c.tree, "tree", false, "print only the tree, all of it, with the failures first")
	return cmd
}

func (c *showCommand) run(ctx context.Context, app *application, args []string) error {
	if c.payload && c.result || (c.payload || c.result) && c.out.json {
		return misused("give only one of --payload, --result and --json")
	}
	if c.tree && (c.payload || c.result) {
		return misused("--tree prints no payload or result")
	}
	q, err := inspect.New(app.queues).Queue(args[0])
	if err != nil {
		return err
	}
	task, err := q.Task(ctx, args[1])
	switch {
	case err != nil:
		return err
	case task.Sealed && (c.payload || c.result):
		return fmt.Errorf(`task %s is encrypted, and cannot be opened here; give queue %q its key under "encrypt"`, task.ID, q.Name())
	case c.payload:
		return c.printBytes(task.Payload)
	case c.result:
		return c.printBytes(task.Result)
	}
	backend, _ := app.queues.Resolve(q.Name()) // the queue is open
	if !c.out.json {
		task.Payload = jsonview.Readable(backend.Format, task.Payload)
		return c.print(ctx, q, task)
	}
	object, err := jsonview.Show(ctx, q, backend.Format, task)
	if err != nil {
		return err
	}
	return c.out.object(object)
}

func (c *showCommand) print(ctx context.Context, q *inspect.Queue, task adapters.Task) error {
	tree, err := c.readTree(ctx, q, task)
	if err != nil {
		return err
	}
	if c.tree {
		return errors.Join(c.printTree(task, tree), c.printFollowUps(task, tree))
	}
	waits, err := q.WaitsFor(ctx, task, shownWaits)
	if err != nil {
		return err
	}
	c.printFacts(jsonview.NewTask(q.Name(), task))
	if task.Sealed {
		c.printSection("Payload", "encrypted")
	}
	c.printSection("Payload", preview(task.Payload, "--payload"))
	c.printSection("Result", preview(task.Result, "--result"))
	c.printErrors(task)
	return errors.Join(c.printWaits(task, waits), c.printTree(task, tree), c.printFollowUps(task, tree))
}

func (c *showCommand) printBytes(data []byte) (err error) {
	if c.out.terminal {
		data = []byte(plainLines(string(bytes.TrimSuffix(data, []byte("\n")))) + "\n")
	}
	_, err = c.out.Write(data)
	return err
}

func (c *showCommand) printFacts(t *jsonview.Task) {
	table := c.out.table()
	fact := func(name string, value any) {
		if text := fmt.Sprint(value); text != "" && text != "0" {
			table.add(name, text)
		}
	}
	table.add("ID", t.ID)
	table.add("Queue", t.Queue)
	table.add("Job", t.Job)
	fact("Name", t.Name)
	fact("Status", statusText(t.Status, t.Skipped))
	if t.Superseded {
		fact("Superseded", "by a later push with its debounce key, so it cannot be retried")
	}
	if t.Progress > 0 && t.Progress < 1 {
		fact("Progress", bar(t.Progress, 24))
	}
	attempts := strconv.Itoa(t.Attempt)
	if t.MaxAttempts > 0 {
		attempts += " of " + strconv.Itoa(t.MaxAttempts)
	}
	if t.RetryFor > 0 {
		attempts += fmt.Sprint(", retried for up to ", time.Duration(t.RetryFor*1000)*time.Millisecond)
	}
	table.add("Attempt", attempts)
	fact("Lost leases", t.LostLeases)
	fact("Priority", t.Priority)
	fact("Profile", t.Profile)
	fact("Key", t.Key)
	fact("Group", t.Group)
	fact("Parent", t.Parent)
	fact("Follows", t.Follows)
	fact("Pushed", moment(t.PushedAt))
	if t.Status == adapters.Pending {
		fact("Due", moment(t.DueAt))
	}
	fact("Ended", moment(t.EndedAt))
	for _, key := range slices.Sorted(maps.Keys(t.Metadata)) {
		table.add("Metadata", key+"="+t.Metadata[key])
	}
	_ = table.flush() // the last flush reports a failure
}

func (c *showCommand) printSection(title, text string) {
	if text != "" {
		fmt.Fprintf(c.out, "\n%s:\n  %s\n", title, strings.ReplaceAll(plainLines(strings.TrimRight(text, "\n")), "\n", "\n  "))
	}
}

func preview(data []byte, flag string) string {
	whole := fmt.Sprintf("%s; %s prints it", humanize.IBytes(uint64(len(data))), flag)
	switch {
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return "binary data of " + whole
	case len(data) > shownBytes:
		return strings.ToValidUTF8(string(data[:shownBytes]), "") + "...\nthe whole is " + whole
	}
	return string(data)
}

func (c *showCommand) printErrors(task adapters.Task) {
	last := ""
	for _, failure := range task.Failures {
		c.printSection(fmt.Sprintf("Attempt %d failed at %s", failure.Attempt, moment(failure.At)), failure.Error)
		last = failure.Error
	}
	if task.Error != last {
		c.printSection("Error", task.Error)
	}
}
