package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/support/nowait"
)

// maxCallBytes is the most payload that goes into one call, but for a single tree's.
// A tree must fit into a message of the server, with room to spare.
const (
	maxCallBytes = 32 << 20
	maxTreeBytes = 256 << 20
)

// manyRows is how many plain tasks make a subtransaction cheaper than a search for each id.
const manyRows = 32

// newRows is the type new_rows.
type newRows struct {
	states                   []taskState
	lasts                    []int32
	ids, keys, groups        []string // the last two, like the next two, may lack empty entries at the end
	debounces                []string
	maxDelays                []int64
	lanes, headers, payloads [][]byte
	texts                    []byte // the memory of lanes and headers
	last                     *adapters.Row
	bytes                    int
}

func (n *newRows) add(r *adapters.Row) {
	if r.Debounce != "" {
		n.debounces = setAt(n.debounces, len(n.ids), r.Debounce)
		n.maxDelays = setAt(n.maxDelays, len(n.ids), micros(r.MaxDelay))
		r = new(*r)
		r.Debounce = "" // it is no part of the state
	}
	if n.last == nil || !n.last.SharesState(r) {
		n.states, n.lasts = append(n.states, stateOf(r)), append(n.lasts, 0)
	}
	if r.KeepsKey() {
		n.keys = setAt(n.keys, len(n.ids), r.Unique)
	}
	if r.GroupKey != "" {
		n.groups = setAt(n.groups, len(n.ids), r.GroupKey)
	}
	start := len(n.texts)
	n.texts = envelope.AppendHeader(n.texts, r.Message)
	header := n.texts[start:]
	n.texts = append(n.texts, r.Lane()...)
	n.ids, n.lanes = append(n.ids, r.ID), append(n.lanes, n.texts[start+len(header):])
	n.headers, n.payloads = append(n.headers, header), append(n.payloads, r.Payload)
	n.lasts[len(n.lasts)-1], n.last, n.bytes = int32(len(n.ids)), r, n.bytes+len(header)+len(r.Payload)
}

// setAt extends a list with zeros up to an index, and puts a value there.
func setAt[T any](list []T, i int, value T) []T {
	return append(append(list, make([]T, i-len(list))...), value)
}

func (n *newRows) MarshalJSON() ([]byte, error) {
	hex := func(values [][]byte) []bytea {
		converted := make([]bytea, len(values))
		for i, value := range values {
			converted[i] = value
		}
		return converted
	}
	return json.Marshal(map[string]any{
		"states": n.states, "lasts": n.lasts, "ids": n.ids, "unique_keys": n.keys, "groups": n.groups,
		"lanes": hex(n.lanes), "headers": hex(n.headers), "payloads": hex(n.payloads),
	})
}

// growth is the type growth.
type growth struct {
	Rows *newRows `json:"rows"`
	Own  addition `json:"own"`
	Top  addition `json:"top"`
}

type addition struct {
	Queue      string `json:"queue"`
	ID         string `json:"id"`
	Open       int    `json:"open"`
	Holds      int    `json:"holds"`
	Size       int    `json:"tree_size"`
	LastNumber int    `json:"last_number"`
	Links      []link `json:"links"`
}

func growthOf(g *adapters.Growth) *growth {
	if g == nil {
		return nil
	}
	convert := func(a adapters.Addition) addition {
		return addition{a.Queue, a.ID, a.Open, a.Holds, a.Size, a.LastNumber, linksOf(a.Links)}
	}
	result := &growth{Rows: new(newRows), Own: convert(g.Own), Top: convert(g.Top)}
	for i := range g.Rows {
		result.Rows.add(&g.Rows[i])
	}
	return result
}

// guard is the type guard.
type guard struct {
	First  int          `json:"first"`
	Last   int          `json:"last"`
	Key    string       `json:"key,omitzero"`
	Period int64        `json:"period,omitzero"`
	Record *recordWrite `json:"record,omitzero"`
}

// insertCall is the insertions that go into one call of api_insert.
type insertCall struct {
	newRows
	entries []int // the position of each insertion in the batch
	firsts  []int // the position of its first row, from 1
	guards  []guard

	// No two guards or debounced rows of a call may be about one id, and no two guards about one record.
	guardedIDs, records map[string]bool
}

// newInsertCall returns a call with memory for so many tasks of the usual kind.
func newInsertCall(tasks int) *insertCall {
	const usualText = 64 // the bytes of a header and a lane
	return &insertCall{
		newRows: newRows{
			ids: make([]string, 0, tasks), texts: make([]byte, 0, tasks*usualText),
			lanes: make([][]byte, 0, tasks), headers: make([][]byte, 0, tasks), payloads: make([][]byte, 0, tasks),
		},
		entries: make([]int, 0, tasks), firsts: make([]int, 0, tasks),
		guardedIDs: map[string]bool{}, records: map[string]bool{},
	}
}

func (c *insertCall) hasRoomFor(in *adapters.Insertion) bool {
	return c.bytes < maxCallBytes && !c.guardedIDs[in.Rows[0].ID] && (in.Record == nil || !c.records[in.Record.Name])
}

func (c *insertCall) addInsertion(queue string, entry int, in *adapters.Insertion) {
	first := &in.Rows[0]
	g := guard{First: len(c.ids) + 1, Last: len(c.ids) + len(in.Rows), Period: micros(first.UniqueFor)}
	c.entries, c.firsts = append(c.entries, entry), append(c.firsts, g.First)
	for i := range in.Rows {
		c.add(&in.Rows[i])
	}
	if first.UniqueFor > 0 || !first.HasEnded() {
		g.Key = first.Unique
	}
	if first.Debounce != "" {
		c.guardedIDs[first.ID] = true
	}
	if g.First == g.Last && g.Key == "" && in.Record == nil {
		return // a lone row that the table has is left out as it is written
	}
	if in.Record != nil {
		g.Record = new(recordWriteOf(g.First, adapters.QueuePart+queue, in.Record))
		c.records[in.Record.Name] = true
	}
	c.guards, c.guardedIDs[first.ID] = append(c.guards, g), true
}

// planInsert returns the calls for some of the insertions, and refuses those that the server would.
func (t *table) planInsert(insertions []adapters.Insertion, entries []int, errs []error) (calls []*insertCall) {
	for _, entry := range entries {
		in := &insertions[entry]
		if errs[entry] = checkRows(in.Rows); errs[entry] != nil {
			continue
		}
		if len(calls) == 0 {
			calls = append(calls, newInsertCall(len(entries)))
		} else if !calls[len(calls)-1].hasRoomFor(in) {
			calls = append(calls, newInsertCall(1))
		}
		calls[len(calls)-1].addInsertion(t.name, entry, in)
	}
	return calls
}

// checkRows refuses rows that are to be added together, and that would make the server refuse a whole call.
func checkRows(rows []adapters.Row) error {
	size := 0
	for i := range rows {
		r := &rows[i]
		err := cmp.Or(checkText("id", r.ID), checkText("profile", r.Profile), checkText("unique key", r.Unique),
			checkText("group", r.GroupKey), checkText("debounce key", r.Debounce))
		if err != nil {
			return err
		}
		size += len(r.Payload)
		for key, value := range r.Metadata {
			size += len(key) + len(value)
		}
	}
	if size > maxTreeBytes {
		return &adapters.TooLargeError{Size: size, Limit: maxTreeBytes, Offloaded: true}
	}
	return nil
}

// function returns the function to call, and its arguments.
func (c *insertCall) function(queue string, mayWait bool) (string, args) {
	r := c.last
	plain := adapters.Row{Queue: queue, State: adapters.StateReady}
	plain.Profile, plain.Priority, plain.Delay, plain.Awaited = r.Profile, r.Priority, r.Delay, r.Awaited
	otherLane := func(lane []byte) bool { return !bytes.Equal(lane, c.lanes[0]) }
	if len(c.states) == 1 && c.guards == nil && r.SharesState(&plain) && !slices.ContainsFunc(c.lanes, otherLane) {
		return "api_insert_plain", args{
			queue, r.Profile, r.Priority, micros(max(r.Delay, 0)), r.Awaited, c.lanes[0], c.ids, c.headers, c.payloads,
			len(c.ids) >= manyRows && !mayWait, // an application's transaction must not fill up with subtransactions
		}
	}
	var guards json.RawMessage
	if c.guards != nil {
		guards = toJSON(c.guards)
	}
	return "api_insert", args{
		queue, guards, mayWait, toJSON(c.states), c.lasts, c.ids, c.lanes, c.keys, c.headers, c.payloads,
		c.groups, c.debounces, c.maxDelays,
	}
}

// readRefusals enters the result of api_insert in errs.
func (c *insertCall) readRefusals(result []byte, insertions []adapters.Insertion, errs []error) error {
	var refusals []struct {
		First          int
		Reason, Holder string
	}
	if err := json.Unmarshal(result, &refusals); err != nil {
		return err
	}
	for _, r := range refusals {
		position, _ := slices.BinarySearch(c.firsts, r.First)
		switch entry := c.entries[position]; r.Reason {
		case "conflict":
			errs[entry] = adapters.ErrConflict
		case "duplicate":
			errs[entry] = &adapters.DuplicateError{Key: insertions[entry].Rows[0].Unique, ID: r.Holder}
		case "replaced":
			errs[entry] = &adapters.ReplacedError{ID: r.Holder}
		case "busy":
			errs[entry] = nowait.ErrWouldWait
		}
	}
	return nil
}

func allEntries(n int) []int {
	entries := make([]int, n)
	for i := range entries {
		entries[i] = i
	}
	return entries
}

// Insert implements [adapters.Table]. It holds no connection while it waits for a unique key or a group.
func (t *table) Insert(ctx context.Context, insertions []adapters.Insertion) []error {
	errs, entries := make([]error, len(insertions)), allEntries(len(insertions))
	for tries := 1; len(entries) > 0; tries++ {
		t.insert(ctx, insertions, entries, errs)
		var waiting []int
		for _, entry := range entries {
			if errors.Is(errs[entry], nowait.ErrWouldWait) {
				waiting = append(waiting, entry)
			} else if tries > 1 && errors.Is(errs[entry], adapters.ErrUnreachable) && hasEnded(ctx) { // that is no outage
				errs[entry] = fmt.Errorf("%w, and the time ran out during the last try: %w", nowait.ErrWouldWait, errs[entry])
			}
		}
		if entries = waiting; len(entries) == 0 || nowait.Asked(ctx) {
			break
		}
		if !backoff.Sleep(ctx, lockBackoff.Delay(tries)) {
			for _, entry := range entries {
				errs[entry] = adapters.Unavailable(fmt.Errorf("%w, and has not ended: %w", nowait.ErrWouldWait, ctx.Err()))
			}
			break
		}
	}
	return batch.Part(errs, 0, len(errs))
}

// hasEnded goes by the deadline too, since a connection may notice that before the context does.
func hasEnded(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

func (t *table) insert(ctx context.Context, insertions []adapters.Insertion, entries []int, errs []error) {
	calls := t.planInsert(insertions, entries, errs)
	outcomes := !slices.ContainsFunc(insertions, func(in adapters.Insertion) bool { return !in.Outcome })
	from := t.broker.others
	if t.broker.borrowed != nil && !outcomes {
		from = t.broker.borrowed
	}
	results := make([][]byte, len(calls))
	var search *int64
	err := t.broker.transactOn(ctx, from, func(s *session) {
		for i, c := range calls {
			s.impatient = s.impatient || c.groups != nil
			function, arguments := c.function(t.name, false)
			s.scan(function, arguments, &results[i])
		}
		if outcomes {
			t.pace.count(len(entries))
			search = t.trimIfDue(s)
		}
	})
	if sqlState(err) == lockNotAvailable {
		err = nowait.ErrWouldWait
	}
	if err == nil {
		t.pace.trimmed(search)
		t.broker.sweeper.arm()
	}
	if err == nil && !outcomes {
		t.broker.notifier.wake(t.name)
	}
	for i, c := range calls {
		failure := err
		if err == nil {
			failure = c.readRefusals(results[i], insertions, errs)
		}
		for _, entry := range c.entries {
			errs[entry] = cmp.Or(failure, errs[entry])
		}
	}
}
