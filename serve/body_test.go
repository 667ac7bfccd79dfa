package serve_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

func TestLargeBodiesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxBody = 1 << 20
		r := rig.New(t, onSQLite(t), queuemanager.Options{})
		api := newAPI(t, r.Manager, serve.Options{BehindLogin: true, MaxBody: maxBody})
		push := func(body io.Reader) int {
			w := httptest.NewRecorder()
			api.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), "POST", "http://localhost/queues/mail/tasks", body))
			return w.Code
		}
		large := one + strings.Repeat(" ", maxBody/2)

		for range 2 { // the room comes back whole, after failures too
			var stalled []*io.PipeWriter
			statuses := make(chan int, 5)
			for range 4 {
				rest, client := io.Pipe()
				stalled = append(stalled, client)
				go func() { statuses <- push(io.MultiReader(strings.NewReader(large), rest)) }()
			}
			synctest.Wait()
			began, fifth := time.Now(), strings.NewReader(large)
			expect.Equal(t, "a small body", push(strings.NewReader(one)), http.StatusOK)
			expect.Equal(t, "a fifth large one", push(fifth), http.StatusServiceUnavailable)
			expect.Equal(t, "its wait", time.Since(began).Round(time.Second), 10*time.Second)

			go func() { statuses <- push(strings.NewReader(large)) }()
			synctest.Wait()
			for _, client := range stalled {
				client.CloseWithError(io.ErrUnexpectedEOF)
			}
			counts := map[int]int{}
			for range 5 {
				counts[<-statuses]++
			}
			expect.Equal(t, "the statuses", counts, map[int]int{http.StatusBadRequest: 4, http.StatusOK: 1})
		}
		expect.Equal(t, "one over the limit", push(io.MultiReader(strings.NewReader(large+large))), http.StatusRequestEntityTooLarge)
	})
}

func TestOptionsOutOfRangeAreRefused(t *testing.T) {
	for text, options := range map[string]serve.Options{
		"MaxBody is -1":             {MaxBody: -1},
		"MaxBody is 1073741825":     {MaxBody: 1<<30 + 1},
		"IdempotencyFor is -1s":     {IdempotencyFor: -time.Second},
		"IdempotencyFor is 24ns":    {IdempotencyFor: 24},
		"IdempotencyFor is 9000h0m": {IdempotencyFor: 9000 * time.Hour},
	} {
		_, err := serve.New(nil, options)
		expect.ErrorContains(t, err, text)
		_, err = serve.Listen("127.0.0.1:0", nil, options)
		expect.ErrorContains(t, err, text)
	}
}
