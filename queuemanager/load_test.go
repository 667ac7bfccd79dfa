package queuemanager_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/text/yamlconf"
	"github.com/slmq/go-slmq/queuemanager"
)

const sample = `url: beanstalk://queue.example.com:11300   # for every queue that gives none
store: ${REDIS_URL}
lease: 1m
strategies:
  max-runs: 100000
  max-memory: 512MiB
queues:
  mail:
    concurrency: 20
    attempts: 5
    fallback: sqlite:spool.db
  café:
    url: sqs://eu-west-1
    name: prod-reports
jobs:
  resize:
    command: [./resize, --quality, "85"]
    timeout: 10m
  webhook:
    http: http://127.0.0.1:8080/jobs/webhook
    limit: {running: 5, rate: 100/m, per: key}
schedules:
  nightly: {cron: "0 3 * * *", zone: Europe/Amsterdam, queue: café, job: report}
`

func load(t *testing.T, text string) (queuemanager.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("REDIS_URL", "redis://localhost")
	expect.NoError(t, os.WriteFile("slmq.yaml", []byte(text), 0o600))
	return queuemanager.Load("")
}

func TestLoad(t *testing.T) {
	config, err := load(t, sample)
	expect.NoError(t, err)
	mail, err := config.Queue("mail")
	expect.NoError(t, err)
	if got, want := fmt.Sprint(mail.URL, " ", mail.Store, " ", mail.Name, " ", mail.Lease, mail.Concurrency, mail.History), "beanstalk://queue.example.com:11300 redis://localhost mail 1m0s 20 {24h0m0s 10000 268435456}"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if resize := config.Jobs["resize"]; resize.Timeout != 10*time.Minute || strings.Join(resize.Command, " ") != "./resize --quality 85" || config.Strategies["max-memory"] != "512MiB" {
		t.Errorf("got %+v", config)
	}
}

func TestHistoryInheritsEachBound(t *testing.T) {
	config, err := load(t, "history: {bytes: 1.5GB, count: 5}\nqueues: {mail: {history: {count: 7}}}")
	expect.NoError(t, err)
	mail, err := config.Queue("mail")
	expect.NoError(t, err)
	if want := (queuemanager.HistoryConfig{Age: 24 * time.Hour, Count: 7, Bytes: 1_500_000_000}); mail.History != want {
		t.Errorf("got %+v, want %+v", mail.History, want)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want, err := load(t, sample)
	expect.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(sample, "\n", "\r\n"))
	expect.NoError(t, err)
	for name, text := range map[string]string{
		"BOM":         "\uFEFF" + sample,
		"CRLF":        strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":      utf16,
		"blank lines": "\n---\n" + strings.ReplaceAll(sample, "\n", "  \n\n") + "---\n",
		"letter case": strings.NewReplacer("url:", "URL:", "queues:", "Queues:", "concurrency", "CONCURRENCY").Replace(sample),
		"durations":   strings.NewReplacer("1m\n", "60 seconds\n", "10m", "10 Min").Replace(sample),
		"anchors":     strings.Replace(sample, "    attempts: 5\n", "    <<: {attempts: 5, concurrency: 1}\n", 1),
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"queues:\n  mail:\n    concurency: 2": `line 3: mail: unknown key "concurency"; did you mean "concurrency"?`,
		"lease: 30":                           `line 1: lease: "30" is not a duration`,
		"\nattempts: 0":                       "line 2: attempts: must be more than 0",
		"jobs: {a: {timeout: 0}}":             "line 1: timeout: must be more than 0",
		"history: {bytes: 256}":               "line 1: bytes: must be at least 1MiB",
		"url: a\nURL: b":                      `line 2: "URL" is already set on line 1`,
		"queues: [a, b]":                      `line 1: queues: expected lines of the form "key: value"`,
		"url: ${NO_SUCH_VARIABLE}":            "line 1: the variable NO_SUCH_VARIABLE is empty or not set",
		"url: a\n---\nurl: b":                 "line 3: a second document",
		"queues:\n\tmail:":                    "line 2 is indented with a tab",
		"url:\u00a0a\nlease: 1m":              "line 1 has a no-break space",
		"```yaml\nurl: a\n```":                "line 1 is a Markdown fence",
		"url: caf\xe9\n":                      "UTF-8",
		"queues: &a {b: *a}":                  "too large or too deep",
		strings.Repeat("#\n", 1<<20):          "over the limit of 1 MiB",
	} {
		if _, err := load(t, text); !errors.Is(err, queuemanager.ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
	if _, err := queuemanager.Load("missing.yaml"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestVariablesWinOverTheFileAndFlagsOverBoth(t *testing.T) {
	t.Setenv("SLMQ_CONCURRENCY", "3")
	t.Setenv("SLMQ_URL", "sqlite:env.db")
	t.Setenv("SLMQ_MAX_RUNS", "9")
	t.Setenv("SLMQ_PROFILE", "gpu, fast")
	config, err := load(t, sample)
	expect.NoError(t, err)
	var runs int
	expect.NoError(t, config.Strategies["max-runs"].Decode(&runs))
	mail, _ := config.Override(queuemanager.Config{URL: "sqlite:flag.db"}).Queue("mail")
	if got := fmt.Sprint(mail.URL, mail.Profiles, mail.Concurrency, mail.Attempts, runs); got != "sqlite:flag.db[gpu fast] 3 5 9" {
		t.Errorf("got %s", got)
	}

	t.Setenv("SLMQ_LEASE", "soon")
	if _, err := queuemanager.Load(""); err == nil || !strings.HasPrefix(err.Error(), "SLMQ_LEASE") {
		t.Errorf("got %v", err)
	}
}

func TestSchedulePayloadKeepsItsValues(t *testing.T) {
	config, err := load(t, "schedules:\n  s:\n    payload: {id: 18446744073709551615, zip: 01234, day: 2027-01-02, n: \"5\", on: true, list: [], price: '$${x}', to: '${NOBODY:-ann}'}")
	expect.NoError(t, err)
	got, err := yamlconf.ToJSON([]byte(config.Schedules["s"].Payload))
	if want := `{"day":"2027-01-02","id":18446744073709551615,"list":[],"n":"5","on":true,"price":"${x}","to":"ann","zip":"01234"}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

// Whatever the file, reading ends, and a refusal says why.
func FuzzConfig(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("a: &a [*a]\n<<: [1, {b: c}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var config queuemanager.Config
		err := yamlconf.Decode(data, func(string) (string, bool) { return "x", true }, &config)
		if err == nil && (config.Grace < 0 || config.Defaults.Concurrency < 0) || err != nil && err.Error() == "" {
			t.Fatalf("got %+v, %v", config, err)
		}
		for _, s := range config.Schedules {
			_, _ = yamlconf.ToJSON([]byte(s.Payload))
		}
	})
}
