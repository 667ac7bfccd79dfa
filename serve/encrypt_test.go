package serve_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
	"github.com/slmq/go-slmq/slmq"
)

func TestAnEncryptedQueue(t *testing.T) {
	t.Parallel()
	url := rig.SQLite(t)
	withKey := func(letter string) *site {
		encrypt := &queuemanager.EncryptConfig{Keys: []string{base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))}}
		return newSite(t, config{URL: url, Queues: queues{"mail": {Encrypt: encrypt}, "plain": {}}}, serve.Options{})
	}
	s, stranger := withKey("a"), withKey("b")
	const secret = `"the-planted-secret"`
	bodies := map[string]string{
		"mail":  lines(`{"job": "echo", "payload": `+secret+`}`, `{"job": "echo", "unique": "u", "payload": `+secret+`}`),
		"plain": `{"job": "visible-job", "children": [{"job": "echo", "queue": "mail", "payload": ` + secret + `}]}`,
	}
	ids := s.push(bodies["mail"], key("the-key")).ok().IDs
	expect.Equal(t, "ids of the repeat", s.push(bodies["mail"], key("the-key")).ok().IDs, ids)
	s.push(one, key("the-key")).is(422, "key_reused")
	stranger.push(bodies["mail"], key("the-key")).is(500, "internal", "no encryption key")
	s.do("POST", "/queues/plain/tasks", bodies["plain"], key("the-key")).ok()

	expect.Equal(t, "status without the key", stranger.task(ids[0]+"?wait=20ms").ok().Status, "waiting")
	waited := make(chan *reply)
	go func() { waited <- stranger.task(ids[0] + "?wait=1m") }()
	s.Start(slmq.Handle(slmq.Define[string]("echo"), slmq.JobFunc[string](func(ctx context.Context, text string) error {
		return slmq.Current(ctx).SetResult(text)
	})), "mail")
	got := (<-waited).ok()
	expect.Equal(t, "without the key", []any{got.Status, got.Encrypted, len(got.Payload) + len(got.Result)}, []any{"finished", true, 0})
	for _, id := range ids {
		got = s.task(id + "?wait=1m").ok()
		expect.Equal(t, "with the key", []any{got.Encrypted, string(got.Payload), string(got.Result)}, []any{false, secret, secret})
	}

	var stored []byte
	files, _ := filepath.Glob(strings.TrimPrefix(url, "sqlite:") + "*")
	for _, file := range files {
		data, err := os.ReadFile(file)
		expect.NoError(t, err)
		stored = append(stored, data...)
	}
	want := map[string]bool{"visible-job": true, `"sealed_by":"mail"`: true, "planted-secret": false, "the-key": false}
	for _, body := range bodies { // nor is there a digest against which to try guesses
		mac := hmac.New(sha256.New, []byte("the-key"))
		mac.Write([]byte("false\n" + body))
		want[base64.StdEncoding.EncodeToString(mac.Sum(nil))] = false
	}
	for text, present := range want {
		expect.Equal(t, "the database has "+text, bytes.Contains(stored, []byte(text)), present)
	}
}
