package serve_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

type (
	config = queuemanager.Config
	queues = map[string]queuemanager.QueueConfig
)

var networkAdapters = []adapters.Adapter{redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}

func onSQLite(t *testing.T) config { return config{URL: rig.SQLite(t)} }

// onEachBroker runs a test on every kind of broker, each with a store.
func onEachBroker(t *testing.T, test func(t *testing.T, c config)) {
	for name, open := range map[string]func(*testing.T) config{
		"sqlite":   onSQLite,
		"redis":    func(t *testing.T) config { return config{URL: "redis://" + testserver.Redis(t).Addr} },
		"postgres": func(t *testing.T) config { return config{URL: testserver.PostgresURL(testserver.Postgres(t).Addr)} },
		"beanstalkd": func(t *testing.T) config {
			return config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: rig.SQLite(t)}
		},
		"sqs-fifo": func(t *testing.T) config {
			url := "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr
			return config{URL: url, Store: rig.SQLite(t), Queues: queues{"mail": {Name: "mail.fifo"}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func newAPI(t testing.TB, manager *queuemanager.Manager, options serve.Options) http.Handler {
	api, err := serve.New(manager, options)
	expect.NoError(t, err)
	return api
}

// site is a server with a manager of its own. Every answer is held to the OpenAPI file.
type site struct {
	*rig.Rig
	t   *testing.T
	url string
}

func newSite(t *testing.T, c config, options serve.Options, strategies ...events.Strategy) *site {
	r := rig.New(t, c, queuemanager.Options{Adapters: networkAdapters, Strategies: strategies})
	server := httptest.NewServer(newAPI(t, r.Manager, options))
	t.Cleanup(server.Close)
	return &site{Rig: r, t: t, url: server.URL}
}

// reply has the fields of all answers that tests look at.
type reply struct {
	IDs        []string // "" for null
	Duplicates []int    `json:"duplicate_lines"`
	Error      string
	Code       string
	Line       int
	Failures   []struct{ Line int }

	Status          string
	Payload, Result json.RawMessage
	Encrypted       bool
	Waiting         int

	t        *testing.T
	response *http.Response
	body     string
}

type change = func(*http.Request)

func header(name, value string) change { return func(r *http.Request) { r.Header.Add(name, value) } }

func key(key string) change { return header("Idempotency-Key", key) }

// do may be called from any goroutine.
func (s *site) do(method, path, body string, changes ...change) *reply {
	s.t.Helper()
	r := &reply{t: s.t, response: &http.Response{}}
	request, _ := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	for _, change := range changes {
		change(request)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Errorf("%s %s: %v", method, path, err)
		return r
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil {
		err = conforms(request, response, data)
	}
	if err == nil && response.Header.Get("Content-Type") == "application/json" {
		err = json.Unmarshal(data, r)
	}
	if err != nil {
		s.t.Errorf("%s %s: %v\n%.500s", method, path, err, data)
	}
	r.response, r.body = response, string(data)
	return r
}

func (s *site) get(path string, changes ...change) *reply {
	s.t.Helper()
	return s.do(http.MethodGet, path, "", changes...)
}

// push pushes to the queue "mail".
func (s *site) push(body string, changes ...change) *reply {
	s.t.Helper()
	return s.do(http.MethodPost, "/queues/mail/tasks", body, changes...)
}

func (s *site) task(id string) *reply {
	s.t.Helper()
	return s.get("/queues/mail/tasks/" + id)
}

func (s *site) waiting() int {
	s.t.Helper()
	return s.get("/queues/mail/stats").ok().Waiting
}

func (r *reply) ok() *reply {
	r.t.Helper()
	return r.is(http.StatusOK, "")
}

// is expects a status and a code, and some texts in the error.
func (r *reply) is(status int, code string, texts ...string) *reply {
	r.t.Helper()
	if r.response.StatusCode != status || r.Code != code {
		r.t.Fatalf("got %d %.500s, want %d %s", r.response.StatusCode, r.body, status, code)
	}
	for _, text := range texts {
		expect.Equal(r.t, r.Error+" has "+text, strings.Contains(r.Error, text), true)
	}
	return r
}
