package testserver_test

import (
	"context"
	"net"
	"os/exec"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestAFreePortIsFreeWhileProgramsStart(t *testing.T) {
	program := testserver.Program(t, "true")
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				_ = exec.Command(program).Run()
			}
		})
	}
	for range 100 {
		listener, err := net.Listen("tcp", "127.0.0.1:"+testserver.FreePort(t))
		expect.NoError(t, err)
		expect.NoError(t, listener.Close())
	}
}
