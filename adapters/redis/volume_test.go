package redis_test

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// pageSize is how many tasks share a key of the index for listing.
const pageSize = 128

// many is a number of tasks that takes several chunks.
func many() int {
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		return 100_000
	}
	return 5_000
}

// commands counts what the server runs during a call, inside scripts too.
func commands(t *testing.T, client *goredis.Client, call func()) int {
	expect.NoError(t, client.ConfigResetStat(t.Context()).Err())
	call()
	return int(statistic(t, client, "", "calls"))
}

// changeAll acts on every task of a status, a page at a time.
func (q *queue) changeAll(action adapters.Action, status adapters.Status) {
	for query := (adapters.Query{Status: status, Limit: adapters.MaxPage}); ; {
		page, err := q.List(q.t.Context(), query)
		expect.NoError(q.t, err)
		var ids []string
		for _, task := range page.Tasks {
			ids = append(ids, task.ID)
		}
		expect.NoError(q.t, batch.First(q.Change(q.t.Context(), adapters.Change{Action: action}, ids)))
		if query.Cursor = page.Next; page.Next == "" {
			return
		}
	}
}

func TestACrowdMovesInChunks(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q, client, n := open(t, "redis://"+server.Addr), admin(t, server), int64(many())
	q.push(many(), func(_ int, m *adapters.Message) { m.Delay = time.Millisecond })
	expect.Eventually(t, "all are due", func() bool { return q.counts()[adapters.Waiting] == n })

	q.exchange(settle(adapters.Release, q.take(1)), adapters.Claim{})
	expect.Equal(t, "tasks that one claim puts in line", client.ZCard(t.Context(), "slmq:{queue:mail}:sorted").Val(), 1000)
	q.push(1, func(_ int, m *adapters.Message) { m.Delay, m.Profile = time.Microsecond, "rare" })
	last := q.exchange(nil, adapters.Claim{Max: 1, Profiles: []string{"rare"}, Wait: testTimeout})
	expect.Equal(t, "deliveries from behind the crowd", len(last), 1)

	q.changeAll(adapters.Cancel, adapters.Waiting)
	expect.Equal(t, "failed", q.counts()[adapters.Failed], n)
	q.changeAll(adapters.Retry, adapters.Failed)
	expect.Equal(t, "waiting", q.counts()[adapters.Waiting], n)
	q.push(pageSize-(many()+1)%pageSize, nil) // a page stays while it has room
	q.changeAll(adapters.Delete, "")
	expect.Equal(t, "the queue's keys", strings.Join(client.Keys(t.Context(), "*{queue:*").Val(), " "), "slmq:{queue:mail}:states")
}

func TestCommandsHardlyGrowWithABatch(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q, client := openOn(t, connect(t, redis.Adapter{}, "redis://"+server.Addr), "mail", 1), admin(t, server)
	cost := func(n int) int {
		return commands(t, client, func() { q.push(n, nil); q.drain(n) })
	}
	cost(2)                                                              // loads the scripts
	if few, more := cost(2), cost(500); more > few+20*(500/pageSize+1) { // only each page takes some more
		t.Errorf("500 tasks take %d commands, and 2 take %d", more, few)
	}
}

func TestKeysLevelOffUnderAShortHistory(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q, client := openOn(t, connect(t, redis.Adapter{}, "redis://"+server.Addr), "mail", 20), admin(t, server)
	const census = `
		local entries, counters = 0, {hash = 'HLEN', zset = 'ZCARD', set = 'SCARD', list = 'LLEN', string = 'EXISTS'}
		for _, key in ipairs(redis.call('KEYS', '*')) do
			entries = entries + redis.call(counters[redis.call('TYPE', key).ok], key)
		end
		return entries`
	round := func(n int) int {
		q.push(n, func(_ int, m *adapters.Message) { m.Key, m.Profile = m.ID, m.ID[19:] })
		retries := settle(adapters.Release, q.take(n))
		for i := range retries {
			retries[i].Error = "once more"
		}
		q.exchange(retries, adapters.Claim{})
		expect.Equal(t, "drained", q.drain(100), n)
		entries, err := client.Eval(t.Context(), census, nil).Int()
		expect.NoError(t, err)
		return entries
	}
	expect.Equal(t, "entries in all keys", round(7*pageSize), round(pageSize))
}

func TestLargePayloadsComeInBoundedReplies(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q, client := openOn(t, connect(t, redis.Adapter{}, "redis://"+server.Addr), "mail", 0), admin(t, server)
	payload := bytes.Repeat([]byte("\x00\xff\r\n"), adapters.MaxPayload/4)
	q.push(13, func(i int, m *adapters.Message) {
		if m.Payload, m.Metadata = payload[:1<<20], map[string]string{"n": strconv.Itoa(i)}; i == 12 {
			m.Payload = payload
		}
	})

	expect.NoError(t, client.ConfigResetStat(t.Context()).Err())
	page, err := q.List(t.Context(), adapters.Query{Limit: 100})
	expect.NoError(t, err)
	expect.Equal(t, "listed metadata", page.Tasks[12].Metadata["n"], "12")
	sent, err := strconv.Atoi(client.InfoMap(t.Context(), "stats").Item("Stats", "total_net_output_bytes"))
	expect.NoError(t, err)
	expect.Equal(t, "a list reads payloads", sent > 1<<20, false)

	expect.Equal(t, "deliveries in the first reply", len(q.take(100)), 8)
	expect.Equal(t, "the largest payload is intact", bytes.Equal(q.take(100)[4].Payload, payload), true)
}

func TestOneTransactionTakesAWholeTree(t *testing.T) {
	t.Parallel()
	store := open(t, "redis://"+testserver.Redis(t).Addr).store
	writes, keys := make([]adapters.Write, 2*many()), make([]adapters.Key, 2*many())
	for i := range writes {
		writes[i] = adapters.Write{Name: strconv.Itoa(i), Value: []byte{byte(i)}}
		keys[i] = adapters.Key{Part: "tree", Name: writes[i].Name}
	}
	expect.NoError(t, batch.First(store.Commit(t.Context(), []adapters.Txn{{Part: "tree", Writes: writes}})))
	records, _, err := store.Get(t.Context(), keys)
	expect.NoError(t, err)
	for i, record := range records {
		expect.Equal(t, "value", string(record.Value), string(writes[i].Value))
	}
}

func TestTheOldestTaskIsFoundBehindManyGaps(t *testing.T) {
	t.Parallel()
	q := open(t, "redis://"+testserver.Redis(t).Addr)
	var ids []string
	for _, m := range q.push(2*adapters.MaxPage+1, nil) {
		ids = append(ids, m.ID)
	}
	pushed := time.Now()
	for part := range slices.Chunk(ids[:2*adapters.MaxPage], adapters.MaxPage) {
		expect.NoError(t, batch.First(q.Change(t.Context(), adapters.Change{Action: adapters.Cancel}, part)))
	}
	least := time.Since(pushed)
	stats, err := q.Stats(t.Context())
	expect.NoError(t, err)
	if stats.Oldest < least {
		t.Errorf("the last task has waited %v, want at least %v", stats.Oldest, least)
	}
}
