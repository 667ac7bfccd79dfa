package redis

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// leftToInsert is the answer of lua/push_debounced.lua for a task that it has not dealt with.
const leftToInsert = 1

// debouncedArgs returns the command that runs lua/push_debounced.lua, or nil if that cannot serve.
func (t *table) debouncedArgs(insertions []adapters.Insertion) []any {
	first := &insertions[0].Rows[0]
	differs := func(in adapters.Insertion) bool {
		r := &in.Rows[0]
		return !isDebounced(r) || r.GroupKey != r.Debounce || !isLoneAndSmall(&in) || r.Delay != first.Delay || r.MaxDelay != first.MaxDelay
	}
	if first.Delay <= 0 || slices.ContainsFunc(insertions, differs) {
		return nil
	}

	n, template := len(insertions), appendDelayedState(nil, first, 1)
	delay, maxDelay := packed.RoundUp(first.Delay, time.Microsecond), packed.RoundUp(first.MaxDelay, time.Microsecond)
	command := append(t.scope.args(5+3*n), []byte(template), first.Profile, delay, maxDelay, n)
	args := command[len(command) : len(command)+3*n]
	buffer := make(packed.Writer, 0, n*(len(first.Payload)+2*len(first.Debounce)+96))
	var scratch packed.Writer
	for i := range insertions {
		r, start := &insertions[i].Rows[0], len(buffer)
		var size int
		buffer, size, _ = appendBody(buffer, r)
		if scratch = appendDelayedState(scratch[:0], r, size); !bytes.Equal(scratch, template) {
			return nil
		}
		args[i], args[n+i], args[2*n+i] = &r.ID, &r.Debounce, []byte(buffer[start:])
	}
	return command[:len(command)+len(args)]
}

// pushDebounced runs what debouncedArgs has returned, and then inserts the tasks that the script has left.
// Those have other keys than the rest, so their order does not matter.
func (t *table) pushDebounced(ctx context.Context, insertions []adapters.Insertion, command []any) (errs []error, err error) {
	reply, err := t.broker.run(ctx, &t.broker.pushDebounced, command)
	if err != nil {
		return nil, err
	}
	t.broker.keepListed(ctx, t.name, number(array(reply)[0]) == 1)
	var left []int
	for i, answer := range array(reply)[1:] {
		if id := text(answer); id != "" {
			errs = batch.Set(errs, len(insertions), i, error(&adapters.ReplacedError{ID: id}))
		} else if number(answer) == leftToInsert {
			left = append(left, i)
		}
	}
	if len(left) == 0 {
		return errs, nil
	}
	answers, err := t.insert(ctx, batch.Pick(insertions, left))
	if err != nil {
		answers = batch.Fail(len(left), err)
	}
	for n, answer := range answers {
		errs = batch.Set(errs, len(insertions), left[n], answer)
	}
	return errs, nil
}
