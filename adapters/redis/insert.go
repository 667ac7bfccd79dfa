package redis

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// Insert implements [adapters.Table].
func (t *table) Insert(ctx context.Context, insertions []adapters.Insertion) (errs []error) {
	if slices.ContainsFunc(insertions, func(in adapters.Insertion) bool { return in.Rows[0].ID == "" || in.Rows[0].Profile == "" }) {
		return batch.Fail(len(insertions), errors.New("every message needs an id and a profile"))
	}
	for first, chunk := range chunks(insertions, func(in *adapters.Insertion) int { return weighRows(in.Rows) }) {
		answers, err := t.insertChunk(ctx, chunk)
		if err != nil {
			if errs == nil {
				errs = make([]error, len(insertions))
			}
			return t.broker.abandon(errs, first, len(chunk), err)
		}
		for i, answer := range answers {
			errs = batch.Set(errs, len(insertions), first+i, answer)
		}
	}
	return errs
}

// insertChunk takes the shortest way that can serve. It returns nil or an answer for each insertion.
func (t *table) insertChunk(ctx context.Context, insertions []adapters.Insertion) ([]error, error) {
	if refusals, pushed, err := t.push(ctx, insertions); pushed || err != nil {
		return answersTo(insertions, refusals), err
	}
	if command := t.debouncedArgs(insertions); command != nil {
		return t.pushDebounced(ctx, insertions, command)
	}
	return t.insert(ctx, insertions)
}

// answersTo takes a script's pairs of a position and the task that it names for that insertion.
func answersTo(insertions []adapters.Insertion, refusals []any) (errs []error) {
	for n := 0; n < len(refusals); n += 2 {
		i := int(number(refusals[n]))
		errs = batch.Set(errs, len(insertions), i, insertionError(&insertions[i].Rows[0], text(refusals[n+1])))
	}
	return errs
}

// insertionError says why an insertion has added no row, given the task that a script names for it.
func insertionError(first *adapters.Row, holder string) error {
	switch {
	case holder == "":
		return adapters.ErrConflict
	case isDebounced(first):
		return &adapters.ReplacedError{ID: holder}
	}
	return &adapters.DuplicateError{Key: first.Unique, ID: holder}
}

// isLoneAndSmall tells whether an insertion is of one small, new task that waits for no other.
func isLoneAndSmall(in *adapters.Insertion) bool {
	r := &in.Rows[0]
	return len(in.Rows) == 1 && in.Record == nil && r.State == adapters.StateReady && len(r.Payload) < largeSize &&
		r.Waits == 0 && r.UniqueFor == 0 && r.DueAt.IsZero() && r.PushedAt.IsZero() && r.Failed == 0 && len(r.Failures) == 0 && !r.NoJob
}

// isSimple tells whether such a task also has the usual priority and profile, and may run at once.
func isSimple(in *adapters.Insertion) bool {
	r := &in.Rows[0]
	return isLoneAndSmall(in) && r.Priority == 0 && r.Profile == adapters.DefaultProfile && r.Delay == 0 && r.GroupKey == ""
}

// push tries lua/push.lua or lua/push_one.lua, and tells whether that could serve.
func (t *table) push(ctx context.Context, insertions []adapters.Insertion) (refusals []any, pushed bool, err error) {
	n, size := len(insertions), 0
	for i := range insertions {
		if !isSimple(&insertions[i]) {
			return nil, false, nil
		}
		size += len(insertions[i].Rows[0].Payload) + 96
	}
	first := &insertions[0].Rows[0]
	columns := 2
	if first.Unique != "" {
		columns++
	}
	template := appendState(make(packed.Writer, 0, 256), first, 1)
	script, command := &t.broker.pushOne, append(t.scope.args(4+columns*n), []byte(template), rank(0), adapters.DefaultProfile)
	if n > 1 {
		script, command = &t.broker.push, append(command, n)
	}
	args := command[len(command) : len(command)+columns*n]

	buffer, scratch := make(packed.Writer, 0, size), template[len(template):]
	for i := range insertions {
		r, start := &insertions[i].Rows[0], len(buffer)
		buffer, size, _ = appendBody(buffer, r)
		if scratch = appendState(scratch[:0], r, size); !bytes.Equal(scratch, template) {
			return nil, false, nil
		}
		args[i], args[n+i] = &r.ID, []byte(buffer[start:])
		if columns == 3 {
			args[2*n+i] = t.scope.uniqueKey(r.Unique)
		}
	}
	reply, err := t.broker.run(ctx, script, command[:len(command)+len(args)])
	if err != nil || reply == nil {
		return nil, false, err
	}
	isNew := reply
	switch reply := reply.(type) {
	case []any:
		isNew, refusals = reply[0], reply[1:]
	case string:
		refusals = []any{int64(0), reply}
	}
	t.broker.keepListed(ctx, t.name, number(isNew) == 1)
	return refusals, true, nil
}

// insert runs lua/insert.lua.
func (t *table) insert(ctx context.Context, insertions []adapters.Insertion) ([]error, error) {
	script, bounds := &t.broker.insertOutcomes, t.bounds
	var header packed.Writer
	rows := rowsEncoder{own: t.name}
	for i, in := range insertions {
		if !in.Outcome {
			script, bounds = &t.broker.insert, nil
		}
		first := &in.Rows[0]
		key := first.Unique
		if keyUseOf(first) == hasKey {
			key = ""
		}
		header = header.Text(first.ID).Text(key).Float(float64(packed.RoundUp(first.UniqueFor, time.Millisecond)))
		if w := in.Record; w != nil {
			header = header.Text(recordName(adapters.QueuePart+t.name, w.Name)).Text(string(writeHeader(w))).Text(string(w.Value))
		} else {
			header = header.Text("").Text("").Text("")
		}
		var debounce string
		if isDebounced(first) {
			debounce = first.Debounce
		}
		header = header.Text(debounce).Duration(first.MaxDelay)
		rows.add(i+1, in.Rows)
	}
	t.broker.keepAllListed(ctx, rows.queues())

	reply, err := t.broker.run(ctx, script, rows.appendTo(append(t.broker.writeArgs(t.scope, 8), bounds, []byte(header))))
	if err != nil {
		return nil, err
	}
	t.broker.outboxes.flush(ctx, t.broker.noteWrite(ctx, t.name, reply))
	return answersTo(insertions, array(array(reply)[1])), nil
}

// rowsEncoder writes what readRows of lua/rows.lua reads. It gathers rows in parts, each
// of one queue and small enough for one step.
type rowsEncoder struct {
	own   string // the table's own queue
	parts []*rowsPart
	open  map[partKind]*rowsPart
	state packed.Writer
	body  packed.Writer
}

// partKind is what the rows of a part have in common.
type partKind struct {
	queue string

	// last is for rows of another queue that wait for no other row. They may run as soon as
	// they arrive, so the rows that they send signals to have to be there already.
	last bool
}

type rowsPart struct {
	partKind
	count, size int
	rows        packed.Writer
	lastState   []byte
	payloads    []any
}

func (e *rowsEncoder) add(insertion int, rows []adapters.Row) {
	for i := range rows {
		r := &rows[i]
		p := e.partFor(partKind{r.Queue, r.Queue != e.own && r.Waits == 0 && r.State != adapters.StateRan})
		var size int
		var large bool
		e.body, size, large = appendBody(e.body[:0], r)
		e.state = appendState(e.state[:0], r, size)

		p.rows = p.rows.Count(insertion).Text(r.ID)
		if bytes.Equal(e.state, p.lastState) {
			p.rows = p.rows.Count(0)
		} else {
			p.rows, p.lastState = append(p.rows.Count(len(e.state)), e.state...), append(p.lastState[:0], e.state...)
		}
		p.rows = append(p.rows.Count(len(e.body)), e.body...).Float(microsOf(r.PushedAt))
		p.rows = p.rows.Nest(func(w packed.Writer) packed.Writer { return appendFailures(w, r.Failures) })
		if large {
			p.payloads = append(p.payloads, r.Payload)
			p.rows = p.rows.Count(len(p.payloads))
		} else {
			p.rows = p.rows.Count(0)
		}
		p.count, p.size = p.count+1, p.size+size<<10
	}
}

func (e *rowsEncoder) partFor(kind partKind) *rowsPart {
	p := e.open[kind]
	if p == nil || p.count == chunkEntries || p.size >= chunkBytes {
		if e.open == nil {
			e.open = map[partKind]*rowsPart{}
		}
		p = &rowsPart{partKind: kind}
		e.open[kind], e.parts = p, append(e.parts, p)
	}
	return p
}

// queues returns the other queues that it has rows of.
func (e *rowsEncoder) queues() (queues []string) {
	for kind := range e.open {
		if kind.queue != e.own {
			queues = append(queues, kind.queue)
		}
	}
	return queues
}

func (e *rowsEncoder) appendTo(args []any) []any {
	for _, last := range []bool{false, true} {
		for _, p := range e.parts {
			if p.last == last {
				header := packed.Writer(nil).Text(escape(p.queue)).Count(p.count).Count(len(p.payloads))
				args = append(append(args, []byte(header), []byte(p.rows)), p.payloads...)
			}
		}
	}
	return args
}

// appendGrowth appends what grow of lua/signals.lua reads.
func (t *table) appendGrowth(ctx context.Context, args []any, g *adapters.Growth) []any {
	rows := rowsEncoder{own: t.name}
	rows.add(0, g.Rows)
	t.broker.keepAllListed(ctx, rows.queues())
	header := appendLinks(appendCounters(nil, g.Own.Counters, adapters.Cause{}), g.Own.Links)
	header = header.Text(escape(g.Top.Queue)).Text(g.Top.ID)
	header = appendLinks(appendCounters(header, g.Top.Counters, adapters.Cause{}), g.Top.Links).Count(len(rows.parts))
	return rows.appendTo(append(args, []byte(header)))
}
