//go:build unix

package beanstalk_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestConnectsToAUnixSocketUnderEitherScheme(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "slmq") // a socket's path must be short
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "beanstalkd.sock")
	server := exec.CommandContext(t.Context(), testserver.Program(t, "beanstalkd"), "-l", "unix:"+socket)
	testserver.DieWithParent(server)
	expect.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	for i, scheme := range []string{"beanstalk", "beanstalkd"} {
		broker, err := beanstalk.Adapter{}.Connect(scheme+"://"+socket, adapters.ConnectOptions{})
		expect.NoError(t, err)
		t.Cleanup(func() { expect.NoError(t, broker.Close()) })
		driver, err := broker.Open(adapters.QueueSpec{Name: "mail"})
		expect.NoError(t, err)
		expect.Eventually(t, "the server listens", func() bool {
			_, err := driver.Check(t.Context())
			return err == nil
		})
		expect.NoError(t, batch.First(driver.Send(t.Context(), []adapters.Message{message()})))
		stats, err := adapters.Inspect(driver).Stats(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "waiting tasks", stats.Counts[adapters.Waiting], int64(i+1))
	}
}
