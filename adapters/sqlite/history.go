package sqlite

// trim deletes a chunk of the retired tasks that are too many, too large or too old,
// and more if many have just been added. A tree counts as one task, and goes whole.
func (q *table) trim(tx *txn, s survey, added int) {
	most, cutoff := chunk+added, tx.now-instant(q.history.Age.Microseconds())
	var excess totals
	if count := int64(q.history.Count); s.history.tasks > count {
		// Trimming a little more than is needed spares most commits the pages it dirties.
		excess.tasks = s.history.tasks - count + count/64
	}
	if q.history.Bytes > 0 && s.history.bytes > q.history.Bytes {
		excess.bytes = s.history.bytes - q.history.Bytes + q.history.Bytes/64
	}
	if excess != (totals{}) || s.oldestFinished <= cutoff {
		q.trimState(tx, finished, cutoff, excess, most)
	}
	if cutoff := tx.now - instant(q.history.AwaitedAge().Microseconds()); s.oldestAwaited <= cutoff {
		q.trimState(tx, awaited, cutoff, totals{}, most)
	}
	tx.propagate()
}

func (q *table) trimState(tx *txn, s state, cutoff instant, excess totals, most int) {
	var old removal
	for r := range tx.query(`SELECT at, seq, nullif(profile, 'default'), size, `+relationColumns+upTo, q.name, s, never, most) {
		ended := r.instant()
		if most <= 0 || ended > cutoff && excess.tasks <= 0 && excess.bytes <= 0 {
			break
		}
		t := task{
			queue: q.name, state: s, seq: r.int(), profile: r.profile(),
			size: r.int(), relations: decodeRelations(r.text(), r.text()),
		}
		old.add(tx, &t)
		excess, most = totals{excess.tasks - 1, excess.bytes - t.size - t.Bytes}, most-1-t.Size
	}
	old.apply(tx)
}
