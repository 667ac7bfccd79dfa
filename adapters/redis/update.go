package redis

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// Update implements [adapters.Table].
func (t *table) Update(ctx context.Context, updates []adapters.Update) []error {
	if len(updates) == 0 {
		return nil
	}
	if t.broker.clustered && slices.ContainsFunc(updates, ends) {
		// The rest of a tree may still be in another queue's outbox, and these signals must not overtake it.
		t.broker.outboxes.flushAll(ctx)
	}
	errs, err := t.checkDistantKeys(ctx, updates)
	if err != nil {
		return batch.Fail(len(updates), err)
	}
	args := t.broker.writeArgs(t.scope, len(updates))
	var sent []*adapters.Update
	for i := range updates {
		if u := &updates[i]; batch.At(errs, i) == nil {
			args, sent = append(args, []byte(t.encodeUpdate(u))), append(sent, u)
			if u.Growth != nil {
				args = t.appendGrowth(ctx, args, u.Growth)
			}
		}
	}
	reply, err := t.broker.run(ctx, &t.broker.update, args)
	if err != nil {
		return batch.Merge(errs, batch.Fail(len(sent), err))
	}
	t.broker.outboxes.flush(ctx, t.broker.noteWrite(ctx, "", reply))

	var answers []error
	for i, outcome := range array(array(reply)[1]) {
		switch outcome, holder, _ := strings.Cut(text(outcome), " "); outcome {
		case "missing":
			answers = batch.Set(answers, len(sent), i, adapters.ErrNotFound)
		case "status":
			answers = batch.Set(answers, len(sent), i, adapters.ErrWrongStatus)
		case "key":
			answers = batch.Set(answers, len(sent), i, error(&adapters.DuplicateError{Key: sent[i].NeedsKey.Key, ID: holder}))
		}
	}
	return batch.Merge(errs, answers)
}

// ends tells whether an update deletes or fails its task, which it may do before the task's turn.
func ends(u adapters.Update) bool { return u.Delete || u.To == adapters.StateBuried }

// reaches tells whether a script of this queue can read the keys of another.
func (t *table) reaches(queue string) bool { return !t.broker.clustered || queue == t.name }

// checkDistantKeys refuses the updates that need a key which is held in another slot.
func (t *table) checkDistantKeys(ctx context.Context, updates []adapters.Update) (errs []error, err error) {
	holders := map[string]string{} // by the name of the key in Redis
	for i, u := range updates {
		if u.NeedsKey == nil || t.reaches(u.NeedsKey.Queue) {
			continue
		}
		in := t.broker.queueScope(u.NeedsKey.Queue)
		name := in.uniqueKey(u.NeedsKey.Key)
		if holders[name] == "" {
			holder, err := t.broker.keyHolder(ctx, in, u.NeedsKey.Key)
			if err != nil {
				return nil, err
			}
			holders[name] = cmp.Or(holder, u.NeedsKey.ID) // a free key goes to the first that asks
		}
		if holder := holders[name]; holder != u.NeedsKey.ID {
			errs = batch.Set(errs, len(updates), i, error(&adapters.DuplicateError{Key: u.NeedsKey.Key, ID: holder}))
		}
	}
	return errs, nil
}

// KeyHolder implements [adapters.Table].
func (t *table) KeyHolder(ctx context.Context, key string) (string, error) {
	return t.broker.keyHolder(ctx, t.scope, key)
}

func (b *broker) keyHolder(ctx context.Context, in scope, key string) (string, error) {
	reply, err := b.run(ctx, &b.values, append(in.args(1), in.uniqueKey(key)))
	if err != nil {
		return "", err
	}
	return text(array(reply)[0]), nil
}

// encodeUpdate writes what lua/update.lua reads.
func (t *table) encodeUpdate(u *adapters.Update) packed.Writer {
	w := append(make(packed.Writer, 0, 128).Text(u.ID), byte(u.From), byte(u.To)).Text(string(u.Status))
	w = w.Flag(u.Delete).Flag(u.Await).Flag(u.Growth != nil)
	delay, newRank, profile := -time.Microsecond, -1.0, ""
	if u.Delay != nil {
		delay = *u.Delay
	}
	if u.Priority != nil {
		newRank = float64(rank(*u.Priority))
	}
	if u.Profile != nil {
		profile = *u.Profile
	}
	w = w.Duration(delay).Float(newRank).Text(profile).Nest(func(w packed.Writer) packed.Writer {
		if u.Tally == nil {
			return w
		}
		return appendTally(w, *u.Tally)
	})
	w = w.Text(u.Error).Nest(func(w packed.Writer) packed.Writer { return appendFailures(w, u.Failures) })
	var needs, holder, frees string
	if key := u.NeedsKey; key != nil && t.reaches(key.Queue) {
		needs, holder = t.broker.queueScope(key.Queue).uniqueKey(key.Key), key.ID
	}
	if u.FreeKey != "" {
		frees = t.scope.uniqueKey(u.FreeKey)
	}
	return w.Text(string(u.Result)).Text(needs).Text(holder).Text(frees)
}
