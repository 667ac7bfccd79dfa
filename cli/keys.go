package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/inspect"
)

func (p *program) keys() *cobra.Command {
	query := inspect.KeysQuery{Limit: 20}
	cmd := &cobra.Command{
		Use:   "keys QUEUE",
		Short: "Show the keys and groups with the longest backlogs",
		Long: `Show the keys and the groups with the longest backlogs, and what holds each back.
Of more than 10,000 tasks it reads a sample, and says so, unless --exact is given.`,
		Example: `  slmq keys hooks
  slmq keys hooks --exact --limit 100 --json`,
		Args:              arguments(1, 1),
		ValidArgsFunction: p.completeQueue,
		RunE: p.onQueue(func(ctx context.Context, q *inspect.Queue, _ []string) error {
			report, err := q.Keys(ctx, query)
			if err != nil {
				return err
			}
			if p.out.json {
				return p.out.object(newKeysObject(q.Name(), report))
			}
			return p.printKeys(report)
		}),
	}
	cmd.Flags().Func("limit", "show at most `N` keys, and as many groups (default 20)", assign(&query.Limit, positive))
	cmd.Flags().BoolVar(&query.Exact, "exact", false, "read every task, which takes seconds for a million")
	return cmd
}

func (p *program) printKeys(report inspect.KeyReport) error {
	var sections []*table
	if len(report.Keys) > 0 {
		sections = append(sections, p.backlogTable("key", report, report.Keys, report.MoreKeys))
	}
	if len(report.Groups) > 0 {
		sections = append(sections, p.backlogTable("group", report, report.Groups, report.MoreGroups))
	}
	if len(report.Paused) > 0 {
		pauses := p.out.table("PAUSED KEY", "UNTIL")
		for _, key := range report.Paused {
			pauses.add(keyName(key.Name), moment(time.Now().Add(key.For)))
		}
		addMore(pauses, report.MorePaused, "key")
		sections = append(sections, pauses)
	}
	for i, section := range sections {
		if i > 0 {
			fmt.Fprintln(p.out)
		}
		if err := section.flush(); err != nil {
			return err
		}
	}

	switch {
	case report.Read < report.Tasks-report.InBroker:
		p.tell(zap.WarnLevel, report.Caveat()+" Add --exact to read every task.")
	case report.Partial:
		p.tell(zap.WarnLevel, report.Caveat())
	case report.Tasks == 0:
		p.tell(zap.InfoLevel, "no task waits or runs")
	}
	return nil
}

func (p *program) backlogTable(noun string, report inspect.KeyReport, backlogs []inspect.KeyBacklog, more int) *table {
	table := p.out.table(strings.ToUpper(noun), "BACKLOG", "READY", "LIMITED", "PAUSED", "IN GROUP", "BLOCKED", "DELAYED", "RUNNING", "WAITS FOR")
	for _, b := range backlogs {
		c := report.Format(b)
		table.add(keyName(b.Name), c.Total, c.Ready, c.Limited, c.Paused, c.InGroup, c.Blocked, c.Delayed, c.Running, cmp.Or(b.WaitsFor, "-"))
	}
	addMore(table, more, noun)
	return table
}

func addMore(t *table, more int, noun string) {
	if more > 0 {
		t.add("(" + count(more, "more "+noun) + ")")
	}
}

func keyName(key string) string { return cmp.Or(key, "(no key)") }

// keysObject is an [inspect.KeyReport] in JSON.
type keysObject struct {
	Queue    string `json:"queue"`
	Fair     bool   `json:"fair"`
	Tasks    int64  `json:"tasks"`
	Read     int64  `json:"read"`
	InBroker int64  `json:"in_broker"`
	Partial  bool   `json:"partial"`
	Sampled  bool   `json:"sampled"`

	Keys       []keyObject       `json:"keys"`
	MoreKeys   int               `json:"more_keys"`
	Groups     []keyObject       `json:"groups"`
	MoreGroups int               `json:"more_groups"`
	Paused     []pausedKeyObject `json:"paused_keys"`
	MorePaused int               `json:"more_paused_keys"`
}

type keyObject struct {
	Name      string          `json:"name"`
	Total     int64           `json:"total"`
	Backlog   inspect.Backlog `json:"backlog"`
	Running   int64           `json:"running"`
	Estimated bool            `json:"estimated,omitempty"`
	Oldest    float64         `json:"oldest_seconds,omitempty"`
	WaitsFor  string          `json:"waits_for,omitempty"`
}

type pausedKeyObject struct {
	Name  string    `json:"name"`
	Until time.Time `json:"until"`
}

func newKeysObject(queue string, r inspect.KeyReport) keysObject {
	object := keysObject{
		Queue: queue, Fair: r.Fair, Tasks: r.Tasks, Read: r.Read, InBroker: r.InBroker, Partial: r.Partial, Sampled: r.Sampled,
		Keys: newKeyObjects(r.Keys), MoreKeys: r.MoreKeys, Groups: newKeyObjects(r.Groups), MoreGroups: r.MoreGroups,
		Paused: []pausedKeyObject{}, MorePaused: r.MorePaused,
	}
	for _, key := range r.Paused {
		object.Paused = append(object.Paused, pausedKeyObject{key.Name, time.Now().Add(key.For).UTC().Round(time.Second)})
	}
	return object
}

func newKeyObjects(backlogs []inspect.KeyBacklog) []keyObject {
	objects := make([]keyObject, len(backlogs))
	for i, b := range backlogs {
		objects[i] = keyObject{b.Name, b.Total(), b.Backlog, b.Running, b.Estimated, b.Oldest.Round(time.Millisecond).Seconds(), b.WaitsFor}
	}
	return objects
}
