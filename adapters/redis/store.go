package redis

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// shards is how many hash tags the partitions of the store are spread over. It is
// part of the format.
const shards = 16

func shardOf(part string) int { return int(crc32.ChecksumIEEE([]byte(part)) % shards) }

func (b *broker) shard(n int) scope {
	prefix := b.prefix + "{store:" + strconv.Itoa(n) + "}:"
	return scope{prefix: prefix, root: prefix + "meta"}
}

// scatter groups n entries by the scope that reaches their shards, and visits the
// groups at once. A single server reaches them all in one script.
func (b *broker) scatter(n int, shard func(i int) int, visit func(in scope, entries []int)) {
	groups := map[int][]int{}
	for i := range n {
		group := 0
		if b.clustered {
			group = shard(i)
		}
		groups[group] = append(groups[group], i)
	}
	var visits sync.WaitGroup
	for group, entries := range groups {
		if len(groups) == 1 {
			visit(b.shard(group), entries)
		} else {
			visits.Go(func() { visit(b.shard(group), entries) })
		}
	}
	visits.Wait()
}

// Get implements [adapters.Store]. In a Cluster, the time is that of the node
// that has the first key.
func (b *broker) Get(ctx context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	if len(keys) == 0 {
		now, err := b.read(ctx, b.shard(0), nil, nil)
		return nil, now, err
	}
	records, errs := make([]adapters.Record, len(keys)), make([]error, len(keys))
	for i, key := range keys {
		records[i].Key = key
	}
	var now time.Time
	b.scatter(len(keys), func(i int) int { return shardOf(keys[i].Part) }, func(in scope, entries []int) {
		first := entries[0]
		slices.SortStableFunc(entries, func(i, j int) int { return strings.Compare(keys[i].Part, keys[j].Part) })
		for len(entries) > 0 && errs[first] == nil {
			n := wholePartitions(keys, entries)
			var at time.Time
			if at, errs[first] = b.read(ctx, in, records, entries[:n]); first == 0 {
				now = at
			}
			entries = entries[n:]
		}
	})
	if err := batch.First(errs); err != nil {
		return nil, time.Time{}, err
	}
	return records, now, nil
}

// wholePartitions says how many of the sorted entries to read at once: a chunk,
// and the rest of its last partition up to another.
func wholePartitions(keys []adapters.Key, entries []int) int {
	n := min(chunkEntries, len(entries))
	for n < min(2*chunkEntries, len(entries)) && keys[entries[n]].Part == keys[entries[n-1]].Part {
		n++
	}
	return n
}

// read fills in some of the records.
func (b *broker) read(ctx context.Context, in scope, records []adapters.Record, entries []int) (time.Time, error) {
	args := in.args(len(entries))
	for _, i := range entries {
		args = append(args, b.shard(shardOf(records[i].Part)).prefix+"record:"+records[i].Part+"\x00"+records[i].Name)
	}
	reply, err := b.run(ctx, &b.get, args)
	if err != nil {
		return time.Time{}, err
	}
	fields := array(reply)
	for n, stored := range array(fields[1]) {
		records[entries[n]] = decodeRecord(records[entries[n]].Key, text(stored))
	}
	return time.UnixMicro(number(fields[0])), nil
}

func decodeRecord(key adapters.Key, stored string) adapters.Record {
	if stored == "" {
		return adapters.Record{Key: key}
	}
	u := unpacker{data: stored}
	version, _ := u.float(), u.text() // the index matters only to scripts
	return adapters.Record{Key: key, Version: int64(version), Value: []byte(u.data)}
}

// Commit implements [adapters.Store].
func (b *broker) Commit(ctx context.Context, txns []adapters.Txn) []error {
	errs := make([]error, len(txns))
	b.scatter(len(txns), func(i int) int { return shardOf(txns[i].Part) }, func(in scope, entries []int) {
		outcomes := make([]error, len(entries))
		for first, chunk := range chunks(entries, func(i *int) int { return weigh(txns[*i]) }) {
			reply, err := b.run(ctx, &b.commit, b.commitArgs(in, txns, chunk))
			if err != nil {
				b.abandon(outcomes, first, len(chunk), err)
				break
			}
			for n, applied := range array(reply) {
				if number(applied) == 0 {
					outcomes[first+n] = adapters.ErrConflict
				}
			}
		}
		for n, i := range entries {
			errs[i] = outcomes[n]
		}
	})
	return batch.Part(errs, 0, len(errs))
}

// weigh charges for each write too, so that a chunk has few however small they are.
func weigh(txn adapters.Txn) (bytes int) {
	for _, w := range txn.Writes {
		bytes += len(w.Value) + chunkBytes/chunkEntries
	}
	return bytes
}

func (b *broker) commitArgs(in scope, txns []adapters.Txn, entries []int) []any {
	args := in.args(5 * len(entries))
	for _, i := range entries {
		txn := txns[i]
		args = append(args, b.shard(shardOf(txn.Part)).prefix, len(txn.Writes))
		for _, w := range txn.Writes {
			header := make(packer, 0, 32+len(w.Index)).float(float64(w.Expect)).flag(w.Delete)
			header = header.float(float64(roundUp(w.TTL, time.Millisecond))).span(w.Due).flag(w.ByKey).text(w.Index)
			args = append(args, txn.Part+"\x00"+w.Name, []byte(header), w.Value)
		}
	}
	return args
}

// Due implements [adapters.Store].
func (b *broker) Due(ctx context.Context, index string, within time.Duration, most int) ([]adapters.Record, error) {
	if most <= 0 {
		return nil, nil
	}
	found, errs := make([][]any, shards), make([]error, shards)
	b.scatter(shards, func(i int) int { return i }, func(in scope, entries []int) {
		for again := true; again; {
			args := append(in.args(3+len(entries)), index, micros(within), most)
			for _, n := range entries {
				args = append(args, b.shard(n).prefix)
			}
			reply, err := b.run(ctx, &b.due, args)
			if err != nil {
				errs[entries[0]] = err
				return
			}
			found[entries[0]], again = array(array(reply)[0]), number(array(reply)[1]) == 1
		}
	})
	if err := batch.First(errs); err != nil {
		return nil, err
	}

	rows := slices.Concat(found...)
	slices.SortStableFunc(rows, func(a, b any) int { return cmp.Compare(number(array(a)[0]), number(array(b)[0])) })
	records := make([]adapters.Record, min(most, len(rows)))
	for i := range records {
		row := array(rows[i])
		part, name, _ := strings.Cut(text(row[1]), "\x00")
		records[i] = decodeRecord(adapters.Key{Part: part, Name: name}, text(row[2]))
	}
	return records, nil
}
