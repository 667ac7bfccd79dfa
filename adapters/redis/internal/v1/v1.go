// Package v1 knows the keys of version 1: it sets them aside, reads them for package
// migrate, and deletes them.
//
// A queue goes from version 1 to [CopyVersion], and from there to version 2. Only the
// migration's scripts take the one in between. So nothing else touches a queue that is
// half copied, and a migration that had stalled cannot touch one that is in use.
package v1

import (
	"context"
	"embed"
	"encoding/json"
	"hash/crc32"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/internal/store/migrate"
)

// CopyVersion is the version of a queue while it is being copied.
const CopyVersion = "-2"

const shards = 16

//go:embed lua
var sources embed.FS

// Server is a Redis server or Cluster, and the prefix of slmq's keys there.
type Server struct {
	Prefix string

	// Eval runs a script with two keys of one hash tag.
	Eval func(ctx context.Context, source, prefix, root string, args ...any) (any, error)

	// Scan returns the keys of all nodes that match a pattern. It may repeat some.
	Scan func(ctx context.Context, pattern string) ([]string, error)
}

// scope is the keys that share a hash tag.
type scope struct{ prefix, root string }

func (s Server) scope(tag, root string) scope {
	prefix := s.Prefix + "{" + tag + "}:"
	return scope{prefix, prefix + root}
}

func (s Server) queue(name string) scope { return s.scope("queue:"+url.PathEscape(name), "states") }
func (s Server) shard(n int) scope       { return s.scope("store:"+strconv.Itoa(n), "meta") }
func (s Server) notes() scope            { return s.scope("catalog", "migration") }

func shardOf(part string) int { return int(crc32.ChecksumIEEE([]byte(part)) % shards) }

func (s Server) run(ctx context.Context, script string, in scope, args ...any) (any, error) {
	source, err := sources.ReadFile("lua/" + script + ".lua")
	if err != nil {
		return nil, err
	}
	return s.Eval(ctx, string(source), in.prefix, in.root, args...)
}

// scan takes a pattern for what follows the prefix.
func (s Server) scan(ctx context.Context, pattern string) ([]string, error) {
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(s.Prefix)
	return s.Scan(ctx, literal+pattern)
}

// Stage is how far the whole migration has come.
type Stage string

// The stages, in order. A server without old data goes straight to the last.
const (
	Unknown Stage = ""
	Copying Stage = "copying"
	Copied  Stage = "copied" // the old keys are yet to be deleted
	Done    Stage = "done"
)

// Stage returns the stage of the migration.
func (s Server) Stage(ctx context.Context) (Stage, error) {
	reply, err := s.run(ctx, "stage", s.notes())
	return Stage(text(at(reply, 0))), err
}

// Advance moves from one stage to another, unless another process has moved on.
func (s Server) Advance(ctx context.Context, from, to Stage) error {
	_, err := s.run(ctx, "advance", s.notes(), "stage", string(from), string(to))
	return err
}

// HasOldData tells whether the store, or one of some queues, is of version 1.
func (s Server) HasOldData(ctx context.Context, queues []string) (bool, error) {
	var scopes []scope
	for n := range shards {
		scopes = append(scopes, s.shard(n))
	}
	for _, name := range queues {
		scopes = append(scopes, s.queue(name))
	}
	for _, in := range scopes {
		reply, err := s.run(ctx, "version", in)
		if err != nil || text(at(reply, 0)) == "1" {
			return err == nil, err
		}
	}
	return false, nil
}

// StampEmptyShards gives the shards without a version that of today, since an old process takes
// them for its own. It tells whether such a process has come first.
func (s Server) StampEmptyShards(ctx context.Context) (hasOldData bool, err error) {
	return s.stamp(ctx, "")
}

// ShutOutOfStore has the store refuse old processes.
func (s Server) ShutOutOfStore(ctx context.Context) error {
	_, err := s.stamp(ctx, "1")
	return err
}

func (s Server) stamp(ctx context.Context, replaces string) (wasOld bool, err error) {
	for n := range shards {
		version, err := s.run(ctx, "stamp", s.shard(n), replaces)
		if err != nil {
			return false, err
		}
		wasOld = wasOld || text(version) == "1"
	}
	return wasOld, nil
}

// ShutOut has the store and every queue refuse old processes. It returns the queues to copy,
// which the first process to get here fixes for all. The catalog's may be fewer than there are.
func (s Server) ShutOut(ctx context.Context, catalog []string) (queues []migrate.Queue, err error) {
	if err := s.ShutOutOfStore(ctx); err != nil {
		return nil, err
	}
	names, err := s.Listed(ctx)
	if err == nil && names == nil {
		names, err = s.list(ctx, catalog)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		var queue migrate.Queue
		queue, _, err = s.ShutOutOf(ctx, names[i])
		queues = append(queues, queue)
	}
	return queues, err
}

// Listed returns the queues that [Server.ShutOut] has fixed, or nil before that.
func (s Server) Listed(ctx context.Context) (names []string, err error) {
	reply, err := s.run(ctx, "stage", s.notes())
	if listed := text(at(reply, 1)); listed != "" {
		err = json.Unmarshal([]byte(listed), &names)
	}
	return names, err
}

func (s Server) list(ctx context.Context, catalog []string) ([]string, error) {
	keys, err := s.scan(ctx, "{queue:*}:states")
	if err != nil {
		return nil, err
	}
	names := append([]string{}, catalog...)
	for _, key := range keys {
		if name, ok := s.QueueOf(strings.TrimSuffix(key, "states")); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	listed, _ := json.Marshal(slices.Compact(names)) // strings always encode
	if _, err := s.run(ctx, "advance", s.notes(), "queues", "", listed); err != nil {
		return nil, err
	}
	return s.Listed(ctx)
}

// QueueOf returns the queue whose keys have just this prefix, if it is a queue's.
func (s Server) QueueOf(prefix string) (name string, ok bool) {
	name, err := url.PathUnescape(strings.TrimSuffix(strings.TrimPrefix(prefix, s.Prefix+"{queue:"), "}:"))
	return name, err == nil && s.queue(name).prefix == prefix
}

// IsOutdated tells whether a queue is yet to be copied.
func (s Server) IsOutdated(ctx context.Context, name string) (bool, error) {
	reply, err := s.run(ctx, "version", s.queue(name))
	version := text(at(reply, 0))
	return version == "1" || version == CopyVersion, err
}

// copyArgs returns the arguments of the scripts that begin and end a queue's copy: the
// version that it has meanwhile, and the names of the keys that are set aside.
func copyArgs() []any {
	return []any{CopyVersion, "states", "bodies", "leases", "failures", "live", "pending", "finished", "failed", "history", "awaited"}
}

// ShutOutOf sets a queue's old keys aside, and tells whether it is yet to be copied.
func (s Server) ShutOutOf(ctx context.Context, name string) (queue migrate.Queue, outdated bool, err error) {
	if _, err := s.run(ctx, "shut_out", s.queue(name), copyArgs()...); err != nil {
		return queue, false, err
	}
	reply, err := s.run(ctx, "version", s.queue(name))
	return migrate.Queue{Name: name, Paused: number(at(reply, 1)) == 1}, text(at(reply, 0)) == CopyVersion, err
}

// FinishQueue deletes the old keys of a queue that has been copied, and gives it version 2.
func (s Server) FinishQueue(ctx context.Context, name string) error {
	for {
		more, err := s.run(ctx, "finish_queue", s.queue(name), copyArgs()...)
		if number(more) == 0 {
			return err
		}
	}
}

// DeleteRecords deletes the records and indexes that version 2 does not have.
func (s Server) DeleteRecords(ctx context.Context) error {
	obsolete := []string{
		"index:owed/", "index:vigil/", "index:ended/", "index:sent/", "index:parked/", "index:ran/", "index:unsent/", "index:shelves\n",
	}
	for _, prefix := range migrate.Prefixes() {
		obsolete = append(obsolete, "record:"+prefix)
	}
	keys, err := s.scan(ctx, "{store:*")
	byShard := map[string][]any{}
	for _, key := range keys {
		shard, name := s.splitKey(key)
		if slices.ContainsFunc(obsolete, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			byShard[shard] = append(byShard[shard], key)
		}
	}
	for shard, keys := range byShard {
		for chunk := range slices.Chunk(keys, migrate.StepSize) {
			if _, failure := s.run(ctx, "unlink", scope{shard, shard + "meta"}, chunk...); failure != nil {
				return failure
			}
		}
	}
	return err
}

// splitKey cuts a key after its hash tag.
func (s Server) splitKey(key string) (prefix, name string) {
	_, name, _ = strings.Cut(strings.TrimPrefix(key, s.Prefix), "}:")
	return strings.TrimSuffix(key, name), name
}

// Create writes those of some strings that are missing. Their keys start with the prefix, and
// each is followed by its value, and the Unix millisecond at which it expires.
func (s Server) Create(ctx context.Context, prefix string, entries []any) error {
	_, err := s.run(ctx, "create", scope{prefix, prefix + "meta"}, entries...)
	return err
}

// The functions below read a script's reply, in which what is missing is the zero value.

func array(reply any) []any {
	values, _ := reply.([]any)
	return values
}

func at(reply any, i int) any {
	if values := array(reply); i < len(values) {
		return values[i]
	}
	return nil
}

func text(reply any) string {
	value, _ := reply.(string)
	return value
}

func number(reply any) int64 {
	value, _ := reply.(int64)
	return value
}
