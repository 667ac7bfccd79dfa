package serve_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

const (
	benchClients = 64
	benchTask    = `{"job": "send", "payload": {"to": "ann@example.com", "subject": "Your order has shipped"}}`
	benchRound   = 5000 // requests
)

// bare reads a request, and gives an answer of the size of a push's.
func bare(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"ids":["dcs9b19ksdu8vkfo64l0"]}`+"\n")
}

// BenchmarkPush has 64 clients push one task a request. They take turns with the same requests to a bare
// handler, so that both meet the same load on the machine.
func BenchmarkPush(b *testing.B) {
	for _, broker := range []struct {
		name string
		url  func(b *testing.B) string
	}{
		{"sqlite", func(b *testing.B) string { return "sqlite:" + filepath.Join(b.TempDir(), "slmq.db") }},
		{"redis", func(b *testing.B) string { return "redis://" + testserver.Redis(b).Addr }},
		{"postgres", func(b *testing.B) string { return testserver.PostgresURL(testserver.Postgres(b).Addr) }},
		{"beanstalkd", func(b *testing.B) string { return "beanstalk://" + testserver.Beanstalkd(b).Addr }},
	} {
		b.Run(broker.name, func(b *testing.B) { benchmarkPush(b, broker.url(b), false) })
		if broker.name != "beanstalkd" {
			b.Run(broker.name+"-with-key", func(b *testing.B) { benchmarkPush(b, broker.url(b), true) })
		}
	}
}

func benchmarkPush(b *testing.B, url string, withKey bool) {
	manager, err := queuemanager.New(config{URL: url}, queuemanager.Options{Adapters: append(networkAdapters, sqlite.Adapter{})})
	expect.NoError(b, err)
	defer manager.Close()
	api, baseline := newLoad(b, newAPI(b, manager, serve.Options{}), withKey), newLoad(b, http.HandlerFunc(bare), withKey)
	api.round() // opens the connections, and creates the schema
	baseline.round()

	var apiTime, bareTime time.Duration
	for b.Loop() {
		apiTime += api.round()
		bareTime += baseline.round()
	}
	requests := float64(b.N * benchRound)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(requests/apiTime.Seconds(), "pushes/s")
	b.ReportMetric(requests/bareTime.Seconds(), "bare/s")
	b.ReportMetric(bareTime.Seconds()/apiTime.Seconds(), "ratio")
}

// load is a server with its clients.
type load struct {
	b       *testing.B
	url     string
	client  *http.Client
	withKey bool
	keys    atomic.Int64
}

func newLoad(b *testing.B, handler http.Handler, withKey bool) *load {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: benchClients}}
	return &load{b: b, url: server.URL + "/queues/mail/tasks", client: client, withKey: withKey}
}

func (l *load) round() time.Duration {
	var sent atomic.Int64
	var clients sync.WaitGroup
	start := time.Now()
	for range benchClients {
		clients.Go(func() {
			for sent.Add(1) <= benchRound && !l.b.Failed() {
				l.post()
			}
		})
	}
	clients.Wait()
	return time.Since(start)
}

func (l *load) post() {
	request, _ := http.NewRequest(http.MethodPost, l.url, strings.NewReader(benchTask))
	if l.withKey {
		request.Header.Set("Idempotency-Key", strconv.FormatInt(l.keys.Add(1), 10))
	}
	response, err := l.client.Do(request)
	if err != nil {
		l.b.Error(err)
		return
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		l.b.Errorf("%s: %s %v", response.Status, body, err)
	}
}
