package inspect_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestSearchFindsTextAsPeopleTypeIt(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		payloads := []string{`{"to":"zo\u00EB@example.com"}`, `{"in":"{\"to\":\"zo\\u00eb\"}"}`, `"\ud83d\ude00 a\/b"`, `"order 1"`, `"order 12"`}
		ids := make([]string, len(payloads))
		for i, payload := range payloads {
			var err error
			ids[i], err = r.Pusher().Queue("q").Push(t.Context(), "job", slmq.RawPayload(payload))
			expect.NoError(t, err)
		}
		for search, want := range map[string][]string{
			"ZOË": ids[:2], `zo\u00eb@`: ids[:1], "zoë@example.com ": ids[:1], "😀 a/b": ids[2:3],
			"order 1": ids[3:], "order 1 ": ids[3:4], " " + ids[4] + "\n": ids[4:], "zoe": nil,
		} {
			got := all(t, q, inspect.Filter{Search: search, Payloads: true}, inspect.Oldest)
			expect.Equal(t, fmt.Sprintf("a search for %q", search), fmt.Sprint(got), fmt.Sprint(want))
		}
		_, err := q.ChangeAll(t.Context(), deletion, inspect.Filter{Search: " "}, nil)
		expect.Equal(t, "a blank search is refused", errors.Is(err, inspect.ErrInvalid), true)
	})
}

func TestSearchCountsThePayloadsThatItCannotRead(t *testing.T) {
	t.Parallel()
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	config := queuemanager.Config{URL: rig.SQLite(t), Queues: map[string]queuemanager.QueueConfig{
		"q": {Encrypt: &queuemanager.EncryptConfig{Keys: []string{key}}},
	}}
	search := func(r *rig.Rig, order inspect.Order) string {
		matches, err := queueOf(t, r, "q").Search(t.Context(), inspect.Query{Filter: inspect.Filter{Search: "zoë", Payloads: true}, Order: order})
		expect.NoError(t, err)
		return fmt.Sprint(len(matches.Tasks), matches.Unsearched)
	}
	withKey := rig.New(t, config, queuemanager.Options{})
	withKey.Push("q", 60)
	_, err := withKey.Pusher().Queue("q").Push(t.Context(), "job", "zoë")
	expect.NoError(t, err)
	expect.Equal(t, "with the key", search(withKey, inspect.Newest), "1 {0 0}")

	config.Queues = nil
	withoutKey := rig.New(t, config, queuemanager.Options{Inspecting: true})
	expect.Equal(t, "without it", search(withoutKey, inspect.Newest), "0 {61 0}")
	expect.Equal(t, "sorted", search(withoutKey, inspect.ByJob), "0 {61 0}")
	preview, err := queueOf(t, withoutKey, "q").PreviewAll(t.Context(), deletion, inspect.Filter{Search: "zoë", Payloads: true}, nil)
	expect.NoError(t, err)
	expect.Equal(t, "in a preview", preview.Unsearched, inspect.Unsearched{Encrypted: 61})
}

func TestSearchReadsOffloadedPayloadsWhileTheyAreThere(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: rig.SQLite(t)}
	config.Defaults.Offload = t.TempDir()
	s := treesOf(t, config)
	s.push(named("zoë" + strings.Repeat("x", adapters.MaxPayload)))
	search := func() string {
		matches, err := s.q.Search(t.Context(), inspect.Query{Filter: inspect.Filter{Search: "zoë", Payloads: true}})
		expect.NoError(t, err)
		return fmt.Sprint(len(matches.Tasks), matches.Unsearched)
	}
	expect.Equal(t, "while it waits", search(), "1 {0 0}")
	blobs, err := filepath.Glob(filepath.Join(config.Defaults.Offload, "*"))
	expect.NoError(t, err)
	for _, blob := range blobs {
		expect.NoError(t, os.RemoveAll(blob))
	}
	expect.Equal(t, "without its blob", search(), "0 {0 1}")
}
