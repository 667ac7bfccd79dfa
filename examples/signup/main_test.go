package main

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestSignUp(t *testing.T) {
	address := "127.0.0.1:" + testserver.FreePort(t)
	var manager *queuemanager.Manager
	app := fxtest.New(t, application(testserver.PostgresURL(testserver.Postgres(t).Addr), address), fx.Populate(&manager)).RequireStart()
	defer app.RequireStop()
	read := func(response *http.Response, err error) string {
		expect.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		expect.NoError(t, err)
		return string(body)
	}

	for _, want := range []string{"you are user 1\n", "that address is taken\n"} {
		expect.Equal(t, "the answer", read(http.PostForm("http://"+address+"/signup", url.Values{"email": {"ann@example.com"}})), want)
	}
	queue, err := inspect.New(manager).Queue("users")
	expect.NoError(t, err)
	expect.Eventually(t, "both jobs to run", func() bool {
		stats, err := queue.Stats(t.Context())
		return err == nil && stats.Counts[slmq.StatusFinished] == 2
	})
	expect.Equal(t, "the user", read(http.Get("http://"+address+"/users/1")), "credit: 10\n")
}
