package redis_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestCheck(t *testing.T) {
	t.Parallel()
	hidden := "--rename-command CONFIG x-config --rename-command INFO x-info"
	for args, want := range map[string]struct{ fault, warning string }{
		"":                                {warning: "appendonly yes"},
		"--appendonly yes":                {},
		"--save 3600 1":                   {},
		"--maxmemory-policy allkeys-lru":  {fault: "maxmemory-policy noeviction"},
		"--maxmemory-policy volatile-ttl": {fault: "maxmemory-policy noeviction"},
		"--maxmemory-policy allkeys-lfu --rename-command CONFIG x-config": {fault: "allkeys-lfu"},
		"--maxmemory-policy allkeys-lru " + hidden:                        {},
	} {
		t.Run(args, func(t *testing.T) {
			server := testserver.Redis(t, strings.Fields(args)...)
			report, err := open(t, "redis://"+server.Addr+"/3").Check(t.Context())
			if want.fault != "" {
				refused(t, err, want.fault)
				return
			}
			expect.NoError(t, err)
			expect.Equal(t, "location", report.Location, "redis://"+server.Addr+"/3")
			if got := strings.Join(report.Warnings, ""); !strings.Contains(got, want.warning) || want.warning == "" && got != "" {
				t.Fatalf("got the warnings %q, want %q", report.Warnings, want.warning)
			}
		})
	}
}

func TestAFullServerRefusesPushesAndDrains(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q := openOn(t, connect(t, redis.Adapter{}, "redis://"+server.Addr), "mail", 10)
	q.push(500, func(i int, m *adapters.Message) { m.Delay = time.Duration(i % 2) })
	server.RedisCLI("config", "set", "maxmemory", "1")
	server.RedisCLI("script", "flush")

	err := q.trySend(t.Context())
	notSent(t, err)
	expect.Equal(t, "the error names maxmemory", strings.Contains(err.Error(), "raise maxmemory"), true)
	_, err = q.Check(t.Context())
	expect.NoError(t, err)
	q.exchange(settle(adapters.Release, q.take(5)), adapters.Claim{})
	expect.NoError(t, batch.First(q.store.Commit(t.Context(), []adapters.Txn{{Part: "tree", Writes: []adapters.Write{{Name: "child"}}}})))
	drained := 0
	expect.Eventually(t, "all are drained", func() bool { drained += q.drain(50); return drained >= 500 })
	expect.Equal(t, "drained", drained, 500)

	server.RedisCLI("config", "set", "maxmemory", "0")
	q.push(1, nil)
	expect.Equal(t, "drained afterwards", q.drain(50), 1)
}

func TestAFullServerRefusesDebouncedPushesAndDrainsGroupsFairly(t *testing.T) {
	q := onOneServer(t)
	debounced := func(_ int, m *adapters.Message) { m.Delay, m.Plan = time.Hour, &adapters.Plan{Debounce: "key"} }
	q.push(1, debounced)
	q.push(60, func(i int, m *adapters.Message) { m.Group, m.Key = strconv.Itoa(i%20), strconv.Itoa(i%3) })
	expect.NoError(t, q.nodes[0].ConfigSet(t.Context(), "maxmemory", "1").Err())

	notSent(t, batch.First(q.Send(t.Context(), q.messages(1, debounced))))
	expect.NoError(t, q.store.Table("mail", adapters.History{}).PauseKey(t.Context(), "other", time.Hour))
	expect.Equal(t, "drained", q.takeAll(adapters.Claim{Max: 4, Fair: true}), 60)
}

func TestANewerFormatIsRefusedUnharmed(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q, client, ctx := open(t, "redis://"+server.Addr), admin(t, server), t.Context()
	id := q.push(2, nil)[0].ID
	held := q.take(1)
	expect.NoError(t, client.Eval(ctx, `return redis.call('HSET', KEYS[1], '', cmsgpack.pack({version = 3}))`, []string{"slmq:{queue:mail}:states"}).Err())
	expect.NoError(t, client.HSet(ctx, "slmq:{store:0}:meta", "version", 3).Err())
	writes := func() string {
		return client.InfoMap(ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	before := writes()

	errs := []error{
		q.trySend(ctx), q.Pause(ctx, true),
		second(q.Check(ctx)), second(q.Stats(ctx)), second(q.Find(ctx, id)), second(q.List(ctx, adapters.Query{Limit: 1})),
		second(q.Exchange(ctx, settle(adapters.Done, held), adapters.Claim{Max: 1, Lease: time.Hour})),
		batch.First(q.Change(ctx, adapters.Change{Action: adapters.Delete}, []string{id})),
		batch.First(q.store.Commit(ctx, []adapters.Txn{{Part: "a", Writes: []adapters.Write{{Name: "b"}}}})),
		second(q.store.Due(ctx, "index", 0, 1)),
	}
	for _, err := range errs {
		refused(t, err, `format version "3"`)
	}
	expect.Equal(t, "writes", writes(), before)
}

func second[T any](_ T, err error) error { return err }

func TestLogsIn(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w#rd?"
	server := testserver.Redis(t, "--requirepass", "other", "--user", "app", "on", ">"+password, "~jobs:*", "+@all", "-@dangerous")
	as := func(password string) *queue {
		return open(t, "redis://"+url.UserPassword("app", password).String()+"@"+server.Addr+"?prefix=jobs")
	}

	// This user may neither read the settings nor use a channel, so it polls.
	q := as(password)
	expect.NoError(t, second(q.Check(t.Context())))
	expect.Equal(t, "deliveries", len(q.exchange(nil, adapters.Claim{Max: 1, Wait: time.Millisecond})), 0)
	time.AfterFunc(100*time.Millisecond, func() { _ = q.trySend(t.Context()) })
	expect.Equal(t, "deliveries", len(q.exchange(nil, adapters.Claim{Max: 1, Wait: testTimeout})), 1)

	err := second(as("wrong-secret").Check(t.Context()))
	refused(t, err, "WRONGPASS")
	expect.Equal(t, "the password is shown", strings.Contains(err.Error(), "wrong-secret"), false)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t, "127.0.0.1")
	server := testserver.Start(t, "redis-server", func(port string) []string {
		return []string{
			"--bind", "127.0.0.1", "--port", "0", "--save", "", "--tls-port", port,
			"--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert,
			"--tls-protocols", "TLSv1.2", // in 1.3 a reset may overtake the refusal of a client
		}
	})
	q := open(t, "rediss://"+server.Addr+"?"+url.Values{"ca": {cert}, "cert": {cert}, "key": {key}}.Encode())
	q.push(3, nil)
	expect.Equal(t, "drained", q.drain(2), 3)

	refused(t, second(open(t, "rediss://"+server.Addr).Check(t.Context())), "ca=FILE")
	refused(t, second(open(t, "rediss://"+server.Addr+"?ca="+url.QueryEscape(cert)).Check(t.Context())), "cert=FILE")
}

// selfSigned writes a certificate that serves as authority, server and client.
func selfSigned(t *testing.T, host string) (certPath, keyPath string) {
	public, private, err := ed25519.GenerateKey(nil)
	expect.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	expect.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	expect.NoError(t, err)
	certPath, keyPath = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	expect.NoError(t, errors.Join(
		os.WriteFile(certPath, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
	))
	return certPath, keyPath
}

func TestAPushWakesAWaitingClaimOnce(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	worker, producer, client := open(t, "redis://"+server.Addr), open(t, "redis://"+server.Addr), admin(t, server)
	producer.push(1, func(_ int, m *adapters.Message) { m.Profile = "gpu" })
	expect.Equal(t, "wake-ups with nobody waiting", statistic(t, client, "publish", "calls"), 0)

	expect.Equal(t, "deliveries", len(worker.exchange(nil, adapters.Claim{Max: 1, Profiles: []string{"default"}, Wait: time.Millisecond})), 0)
	server.AwaitRedis("1", "pubsub", "numsub", "slmq:wake")
	for i := range 5 {
		producer.push(1, func(_ int, m *adapters.Message) { m.Priority = int32(i) })
	}
	expect.Equal(t, "wake-ups", statistic(t, client, "publish", "calls"), 1)

	server.RedisCLI("client", "kill", "type", "pubsub")
	server.AwaitRedis("1", "pubsub", "numsub", "slmq:wake")
}
