package v1

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/migrate"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// Source is the [migrate.Source] of a server that refuses old processes. It serves one goroutine.
type Source struct {
	Server
	Warn func(message string) // may be nil

	keys []adapters.Key // of all records, in order; nil until they are needed
}

// Tasks implements [migrate.Source]. A position is a push time, which no two tasks of a queue share.
func (s *Source) Tasks(ctx context.Context, queue string, after int64) (rows []adapters.Row, last int64, err error) {
	return s.tasks(ctx, queue, "", after)
}

// Task implements [migrate.Source].
func (s *Source) Task(ctx context.Context, queue, id string) (adapters.Row, error) {
	rows, _, err := s.tasks(ctx, queue, id, 0)
	if len(rows) == 0 {
		return adapters.Row{}, err
	}
	return rows[0], nil
}

func (s *Source) tasks(ctx context.Context, queue, id string, after int64) (rows []adapters.Row, last int64, err error) {
	reply, err := s.run(ctx, "tasks", s.queue(queue), id, after, migrate.StepSize, migrate.StepBytes)
	for _, task := range array(reply) {
		row, ok := decodeTask(queue, task)
		if ok {
			rows = append(rows, row)
		} else if s.Warn != nil {
			s.Warn(fmt.Sprintf("the migration leaves out the damaged state of task %q in queue %q", row.ID, queue))
		}
		last = number(at(task, 5))
	}
	return rows, last, err
}

// The places of a task that has ended.
const (
	finished = 3
	failed   = 4
)

// decodeTask takes what lua/tasks.lua returns of a task.
func decodeTask(queue string, task any) (row adapters.Row, ok bool) {
	row.Queue, row.ID = queue, text(at(task, 0))
	r := packed.Reader{Rest: text(at(task, 1))}
	ended := readTime(&r)
	row.PushedAt, row.DueAt = readTime(&r), readTime(&r)
	place := r.Byte()
	row.Priority = int32(math.MaxInt32 - int64(r.Uint()))
	r.Uint() // the size
	row.Profile = r.Text()
	lane := r.Text()
	row.Awaited = r.Flag()
	r.Take(1 + 8) // a mark and a token
	row.Tally = adapters.Tally{Attempts: r.Count(), Lost: r.Count(), Unknown: time.Duration(r.Float())}
	row.Error = r.Text()
	if result := r.Text(); result != "" {
		row.Result = []byte(result)
	}

	lease := packed.Reader{Rest: text(at(task, 3))}
	switch {
	case place == finished:
		row.State, row.EndedAt = adapters.StateRan, ended
	case place == failed:
		row.State, row.EndedAt = adapters.StateBuried, ended
	case lease.Rest != "":
		lease.Take(8) // the token
		row.Awaited = lease.Flag() || row.Awaited
		migrate.Recover(&row, readTime(&lease))
	default:
		row.State = adapters.StateReady
	}
	for _, f := range array(at(task, 4)) {
		failure := adapters.Failure{Attempt: int(number(at(f, 0))), At: time.UnixMicro(number(at(f, 1))), Error: text(at(f, 2))}
		row.Failures = append(row.Failures, failure)
	}
	migrate.SetBody(&row, lane, []byte(cmp.Or(text(at(task, 2)), r.Rest))) // a large body is kept apart
	return row, !r.Short
}

func readTime(r *packed.Reader) time.Time { return time.UnixMicro(int64(r.Float())) }

func compareKeys(a, b adapters.Key) int {
	return cmp.Or(strings.Compare(a.Part, b.Part), strings.Compare(a.Name, b.Name))
}

// Keys implements [migrate.Source]. Redis has no order of keys, so its first call reads the names of all.
func (s *Source) Keys(ctx context.Context, prefix string, after adapters.Key) ([]adapters.Key, error) {
	if s.keys == nil {
		names, err := s.scan(ctx, "{store:*}:record:*")
		if err != nil {
			return nil, err
		}
		s.keys = make([]adapters.Key, len(names))
		for i, key := range names {
			_, name := s.splitKey(key)
			s.keys[i].Part, s.keys[i].Name, _ = strings.Cut(strings.TrimPrefix(name, "record:"), "\x00")
		}
		slices.SortFunc(s.keys, compareKeys)
		s.keys = slices.Compact(s.keys)
	}
	first, found := slices.BinarySearchFunc(s.keys, cmp.Or(after, adapters.Key{Part: prefix}), compareKeys)
	if found {
		first++
	}
	end := first
	for end < min(first+migrate.StepSize, len(s.keys)) && strings.HasPrefix(s.keys[end].Part, prefix) {
		end++
	}
	return s.keys[first:end], nil
}

// Records implements [migrate.Source].
func (s *Source) Records(ctx context.Context, keys []adapters.Key) ([]migrate.Record, error) {
	byShard := map[int][]int{}
	for i, key := range keys {
		byShard[shardOf(key.Part)] = append(byShard[shardOf(key.Part)], i)
	}
	records := make([]migrate.Record, len(keys))
	for n, positions := range byShard {
		in, names := s.shard(n), make([]any, len(positions))
		for j, i := range positions {
			names[j] = in.prefix + "record:" + keys[i].Part + "\x00" + keys[i].Name
		}
		reply, err := s.run(ctx, "records", in, names...)
		if err != nil {
			return nil, err
		}
		for j, stored := range array(reply) {
			r, record := packed.Reader{Rest: text(at(stored, 0))}, &records[positions[j]]
			r.Float() // the version
			r.Text()  // the index
			record.Value = []byte(r.Rest)
			if expires := number(at(stored, 1)); expires > 0 {
				record.Expires = time.UnixMilli(expires)
			}
		}
	}
	return records, nil
}
