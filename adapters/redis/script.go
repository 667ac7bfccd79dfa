package redis

import (
	"context"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"errors"
	"strings"
	"sync/atomic"
	"unsafe"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
)

//go:embed lua
var sources embed.FS

// A script that starts with one of these lines is refused as a whole, before it
// writes, by a server that cannot take it. Only pushes stop at maxmemory, so that
// workers can drain a full server.
const (
	needsMemory = "#!lua\n"
	always      = "#!lua flags=allow-oom\n"
	readOnly    = "#!lua flags=no-writes\n"
)

// scripts are each made of the files that they use, since Redis runs every
// definition in a script on every call.
type scripts struct {
	pushOne, push, pushDebounced, insert, insertOutcomes script
	update, reserve, pause, pauseKey                     script
	exchangePlain, exchangeFair, exchangeLimited         script
	exchangeOffer, clusterAdmit, clusterAccept           script
	outboxRead, outboxDeliver, watch                     script
	read, list, stats, values                            script
	census, room, pausedKeys                             script
	get, commit, due, catalog                            script
}

func loadScripts() scripts {
	reader := join("queue", "buffer", "state")
	moves := join("pages", "place", "groups", "rows", "signals")
	writer := reader + join("record") + moves
	inserter := writer + join("records", "history", "debounce", "insert")
	exchangeAfter := func(short, claim string) script {
		long := moves + join("history", "timers", "settle", "claim", "exchange") + nest(claim)
		return newScript(always + reader + nest(join("record", "request")+short+long))
	}
	exchange := func(claim string) script { return exchangeAfter("", claim) }
	turns := join("key_lines", "turns", "deal")
	lanes := turns + join("lanes")
	gates := join("usage", "gates")
	limiter := gates + join("slots", "limits")
	return scripts{
		pushOne:        newScript(needsMemory + join("queue", "pages", "push_one")),
		push:           newScript(needsMemory + join("queue", "pages", "push")),
		pushDebounced:  newScript(needsMemory + join("queue", "pages", "push_debounced")),
		insert:         newScript(needsMemory + inserter),
		insertOutcomes: newScript(always + inserter),
		update:         newScript(always + writer + join("update")),
		reserve:        newScript(always + reader + join("reserve")),
		pause:          newScript(always + join("queue", "pause")),
		pauseKey:       newScript(always + join("queue", "pause_key")),

		exchangePlain:   exchangeAfter(join("exchange_short"), join("exchange_plain")),
		exchangeFair:    exchange(turns + join("exchange_fair")),
		exchangeLimited: exchange(lanes + limiter + join("exchange_limited")),
		exchangeOffer:   exchange(lanes + gates + join("cluster_offer")),
		clusterAdmit:    newScript(always + join("queue") + limiter + join("cluster_admit")),
		clusterAccept:   exchange(lanes + join("cluster_accept")),

		outboxRead:    newScript(always + join("queue", "outbox_read")),
		outboxDeliver: newScript(always + writer + join("outbox_deliver")),
		watch:         newScript(always + join("watch")),

		read:   newReader(join("queue", "read")),
		list:   newReader(reader + join("pages", "list")),
		stats:  newReader(reader + join("stats")),
		values: newReader(join("values")),

		census:     newReader(reader + join("pages", "census")),
		room:       newReader(join("queue") + limiter + join("room")),
		pausedKeys: newReader(join("queue", "paused_keys")),

		get:     newReader(join("store", "store_get")),
		commit:  newScript(always + join("store", "records", "store_commit")),
		due:     newReader(join("store", "records", "store_due")),
		catalog: newReader(join("catalog")),
	}
}

// join returns the text of some files of the directory lua.
func join(files ...string) string {
	var source strings.Builder
	for _, name := range files {
		text, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are compiled in
		}
		source.Write(text)
	}
	return source.String()
}

// nest puts the end of a long script in a function. Lua allows a function 200 local names,
// and 60 from outside it. The more locals it has, the longer it takes to define each function in it.
func nest(source string) string { return "return (function()\n" + source + "end)()\n" }

type script struct {
	source string
	digest []byte

	// readOnly, if set, is the form for a primary that cannot save and so blocks
	// writes. It is not the usual one, because a stale replica would run it too.
	readOnly *script
}

// newReader is for a script that seldom or never writes.
func newReader(source string) script {
	s := newScript(always + source)
	s.readOnly = new(newScript(readOnly + source))
	return s
}

func newScript(source string) script {
	sum := sha1.Sum([]byte(source))
	return script{source: source, digest: hex.AppendEncode(nil, sum[:])}
}

// scope is the keys that share a hash tag.
type scope struct {
	prefix string // of all its keys; no key has just this name
	root   string // the key that holds its format version
}

// args starts the command that runs a script in the scope, with room for n more.
//
// Scripts derive their keys from the prefix. Declaring two keys, of which one
// never exists, makes a Cluster answer TRYAGAIN for as long as the slot is being
// moved, so no script sees a part of a queue.
func (s scope) args(n int) []any {
	return append(make([]any, 0, 5+n), "evalsha", nil, 2, s.prefix, s.root)
}

// run executes a script at most once. The arguments start with [scope.args].
func (b *broker) run(ctx context.Context, s *script, args []any) (any, error) {
	if err := b.migration.await(ctx); err != nil {
		return nil, err
	}
	reply, err := b.runNow(ctx, s, args)
	if b.migration != nil && errors.Is(err, adapters.ErrOutdated) {
		if err := b.migration.catchUp(ctx, text(args[3])); err != nil {
			return nil, err
		}
		return b.runNow(ctx, s, args)
	}
	return reply, err
}

// runNow is run without regard to a migration.
func (b *broker) runNow(ctx context.Context, s *script, args []any) (any, error) {
	reply, err := b.eval(ctx, s, args)
	if s.readOnly != nil && goredis.HasErrorPrefix(err, "MISCONF") {
		if reply, err := b.eval(ctx, s.readOnly, args); err == nil {
			return reply, nil
		}
	}
	return reply, err
}

// eval sends a script's source only if the server does not know its digest.
func (b *broker) eval(ctx context.Context, s *script, args []any) (any, error) {
	args[0] = "evalsha"
	reply, err := b.do(ctx, s.digest, args)
	if goredis.HasErrorPrefix(err, "NOSCRIPT") {
		args[0] = "eval"
		return b.do(ctx, []byte(s.source), args)
	}
	return reply, err
}

// do sends a command, with first as its first argument.
func (b *broker) do(ctx context.Context, first []byte, args []any) (any, error) {
	client, err := b.server.client(ctx)
	if err != nil {
		return nil, b.explain(err, false)
	}
	wire := &tripwire{value: first}
	args[1] = wire
	cmd := once{goredis.NewCmd(ctx, args...)}
	if err := b.await(ctx, func() error { return client.Process(ctx, cmd) }); err != nil && !errors.Is(err, goredis.Nil) {
		err = b.explain(err, wire.cut())
		b.server.failed(err)
		return nil, err
	}
	return cmd.Val(), nil
}

// await makes a call end with its context even on an application's own client,
// which by default ignores deadlines.
func (b *broker) await(ctx context.Context, call func() error) error {
	if !b.borrowed {
		return call()
	}
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// once keeps go-redis from repeating a command whose reply was lost, which would
// strand the tasks of a claim and make a commit conflict with itself.
type once struct{ *goredis.Cmd }

func (once) NoRetry() bool { return true }

// tripwire is an argument that notices when its command is written, which is how
// a failure is known to have had no effect.
type tripwire struct {
	value            []byte
	written, severed atomic.Bool
}

// MarshalBinary is what go-redis calls to write the argument.
func (t *tripwire) MarshalBinary() ([]byte, error) {
	t.written.Store(true)
	if t.severed.Load() {
		return nil, errors.New("the caller has given up")
	}
	return t.value, nil
}

// cut prevents any later write, and tells whether there has been one.
func (t *tripwire) cut() bool {
	t.severed.Store(true)
	return t.written.Load()
}

// The functions below read a script's reply, in which a nil is the zero value.

func array(reply any) []any {
	values, _ := reply.([]any)
	return values
}

func text(reply any) string {
	value, _ := reply.(string)
	return value
}

// bytesOf does not copy a text, which must be from a reply: go-redis gives each its own memory. Nobody
// changes a payload in place.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func texts(reply any) []string {
	var values []string
	for _, value := range array(reply) {
		values = append(values, text(value))
	}
	return values
}

func number(reply any) int64 {
	value, _ := reply.(int64)
	return value
}
