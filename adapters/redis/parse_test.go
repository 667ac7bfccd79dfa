package redis

import (
	"reflect"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]config{
		"redis://host": {addrs: []string{"host:6379"}, prefix: "slmq"},
		"REDIS://app:p%40ss@[::1]:7000/2?prefix=a:b": {addrs: []string{"[::1]:7000"}, login: login{"app", "p@ss"}, db: 2, prefix: "a:b"},
		"redis://a/?cluster=true&addr=b:7001&addr=c": {addrs: []string{"a:6379", "b:7001", "c:6379"}, cluster: true, prefix: "slmq"},
		"redis://:x@a/1?sentinel=main&addr=b&sentinel-password=y": {
			addrs: []string{"a:26379", "b:26379"}, login: login{password: "x"}, db: 1, prefix: "slmq",
			sentinel: "main", sentinelLogin: login{password: "y"},
		},
		"redis:?prefix=jobs":                   {prefix: "jobs"},
		"valkey://host/3":                      {addrs: []string{"host:6379"}, db: 3, prefix: "slmq"},
		"redis://host?db=3&password=p%40ss":    {addrs: []string{"host:6379"}, login: login{password: "p@ss"}, db: 3, prefix: "slmq"},
		"redis://app@host/?password=x":         {addrs: []string{"host:6379"}, login: login{"app", "x"}, prefix: "slmq"},
		"redis://host?username=app&password=x": {addrs: []string{"host:6379"}, login: login{"app", "x"}, prefix: "slmq"},
		"unix://app:x@/run/redis.sock?db=2":    {addrs: []string{"/run/redis.sock"}, socket: true, login: login{"app", "x"}, db: 2, prefix: "slmq"},
		"redis:///run/redis.sock":              {addrs: []string{"/run/redis.sock"}, socket: true, prefix: "slmq"},
	} {
		got, err := parseURL(raw)
		if got.location = ""; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", raw, got, err, want)
		}
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for raw, says := range map[string]string{
		"redis:":                                              "names no host",
		"redis://:secret@":                                    "needs a host",
		"redis://:secret@h?prefx=a":                           `unknown Redis option "prefx"`,
		"redis://:secret@h?prefix={a}":                        "braces",
		"redis://:secret@h?prefix=":                           "one value",
		"redis://:secret@h?prefix=a&prefix=b":                 "one value",
		"redis://:secret@h?ca=ca.pem":                         "rediss",
		"rediss://:secret@h?ca=missing.pem":                   "missing.pem",
		"redis://:secret@h?addr=b":                            `"cluster"`,
		"redis://:secret@h?cluster=false&addr=b":              "cluster=true",
		"redis://:secret@h?cluster=maybe":                     "true or false",
		"redis://:secret@h/1?cluster=true":                    "only 0",
		"redis://h?cluster=true&sentinel=main":                "excludes",
		"redis://h?sentinel-password=secret":                  `"sentinel"`,
		"redis://h?sentinel=m&addr=:secret%40b":               "HOST:PORT",
		"redis://h?sentinel-password=a&secret":                "option",
		"redis://:secret@h/mail":                              "database",
		"redis://:secret@h/messages/symfony?auto_setup=false": "Symfony",
		"redis://:secret@h/1?db=2":                            "twice",
		"redis://:secret@h?password=secret":                   "twice",
		"redis://h?db=secret":                                 "number",
		"redis://h?db=1&cluster=true":                         "only 0",
		"redis://h?password=a&secret":                         "option",
		"redis:?password=secret":                              "a host",
		"redis:///0":                                          "needs a host",
		"redis:///h:6379":                                     "needs a host",
		"unix://:secret@redis.sock":                           "unix:///",
		"unix:":                                               "unix:///",
		"unix:///run/redis.sock?cluster=true":                 "a host",
		"rediss:///run/redis.sock":                            "TLS",
		"redis://secret@h":                                    "no password",
		"redis://:secret@a:1,b:2":                             `"addr"`,
		"redis://:secret%zz@h":                                "percent-encode",
		"redis://:1/secret@h":                                 "percent-encode",
		"redis://:1?secret@h":                                 "percent-encode",
		"redis://:secret#1@h":                                 "percent-encode",
		"redis://h?sentinel-password=secret%zz":               "percent-encode",
		"redis://:secret@h?sentinel-user=someone":             `"sentinel"`,
	} {
		_, err := Adapter{}.Connect(raw, adapters.ConnectOptions{})
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want an error that says %s and has no password", raw, err, says)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("", "", "host:1/2?cluster=true&addr=b")
	f.Add("a/", "?b", "host")
	f.Add("@/run/", ".sock?", "/run/redis.sock?db=1")
	f.Fuzz(func(t *testing.T, before, after, rest string) {
		const secret = "Zq9Zq9Zq9"
		if strings.Contains(before+after+rest, secret) {
			t.Skip()
		}
		c, err := parseURL("redis://user:" + before + secret + after + "@" + rest)
		if strings.Contains(c.location, secret) || err != nil && strings.Contains(err.Error(), secret) {
			t.Fatalf("the password shows in %q or %v", c.location, err)
		}
	})
}

func FuzzStoredTask(f *testing.F) {
	row := adapters.Row{
		Message: adapters.Message{Job: "job", Key: "key", Profile: "gpu", Priority: -7, Error: "oops"},
		Links:   []adapters.Link{{Queue: "a{b}", Prefix: "root", First: 1, Last: 9}}, Counters: adapters.Counters{Open: 9},
	}
	body, size, _ := appendBody(make([]byte, 16), &row)
	f.Add([]byte(appendState(make([]byte, 4), &row, size)), []byte(body), []byte(appendFailures(nil, []adapters.Failure{{Attempt: 1, Error: "oops"}})))
	f.Fuzz(func(t *testing.T, state, body, failures []byte) {
		first, err := stored{id: "id", state: string(state), body: string(body), failures: string(failures)}.row("q", 0, true)
		if err != nil {
			return
		}
		again, err := stored{id: "id", state: string(appendState(make([]byte, 4), &first, 1)), body: string(body)}.row("q", 0, true)
		if err != nil || again.Priority != first.Priority || again.Profile != first.Profile || again.Error != first.Error || len(again.Links) != len(first.Links) {
			t.Fatalf("%+v came back as %+v, %v", first, again, err)
		}
	})
}
