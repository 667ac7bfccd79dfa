package limits_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

const childConfig = "SLMQ_TEST_CHILD_CONFIG"

// callHome is a job that runs for as long as its connection to the test lasts.
var callHome = slmq.Define[string]("Killed")

// runIfChild turns a process that childWorker has started into a worker.
func runIfChild(t *testing.T) {
	text := os.Getenv(childConfig)
	if text == "" {
		return
	}
	var config queuemanager.Config
	expect.NoError(t, json.Unmarshal([]byte(text), &config))
	job := slmq.JobFunc[string](func(ctx context.Context, addr string) error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		fmt.Fprintln(conn, os.Getpid())
		<-ctx.Done()
		return ctx.Err()
	})
	w, err := newProcess(t, config).Worker([]slmq.Handler{slmq.Handle(callHome, job)}, callHome.Name())
	expect.NoError(t, err)
	t.Fatal("the worker stopped before it was killed: ", w.Run(t.Context()))
}

func givesBackTheSlotsOfKilledWorkers(s *site) {
	t, config, kills := s.T, s.config, testapp.Scale(2, 20)
	config.Jobs = map[string]queuemanager.JobConfig{callHome.Name(): {Limit: &queuemanager.LimitConfig{Running: 2, Per: "key"}}}
	home, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	expect.NoError(t, err)
	defer home.Close()
	config.Defaults.Lease = 2 * time.Second
	push := newProcess(t, config).Pusher().Queue(callHome.Name())
	for range 2*kills + 4 {
		_, err := push.PushTask(t.Context(), callHome.Task(home.Addr().String()))
		expect.NoError(t, err)
	}

	children := map[int]*exec.Cmd{}
	startChild := func() {
		cmd := childWorker(t, config)
		children[cmd.Process.Pid] = cmd
	}
	startChild()
	startChild()
	var jobs []net.Conn
	for range kills + 1 {
		var pid int
		for jobs = stillOpen(jobs); len(jobs) < 2; {
			expect.NoError(t, home.SetDeadline(time.Now().Add(testTimeout)))
			conn, err := home.Accept()
			expect.NoError(t, err)
			defer conn.Close()
			_, err = fmt.Fscanln(conn, &pid)
			expect.NoError(t, err)
			jobs = append(stillOpen(jobs), conn)
		}
		expect.NoError(t, home.SetDeadline(time.Now().Add(300*time.Millisecond)))
		if conn, err := home.Accept(); err == nil {
			defer conn.Close()
			_, _ = fmt.Fscanln(conn, &pid)
			if jobs = append(stillOpen(jobs), conn); len(jobs) > 2 {
				t.Fatal("three tasks run at once")
			}
		}
		if victim := children[pid]; victim != nil {
			expect.NoError(t, victim.Process.Kill())
			_ = victim.Wait()
			startChild()
		}
	}
}

func childWorker(t *testing.T, config queuemanager.Config) *exec.Cmd {
	text, err := json.Marshal(config)
	expect.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWorkersKeepLimits$")
	cmd.Env, cmd.Stdout = append(os.Environ(), childConfig+"="+string(text)), os.Stderr
	testserver.DieWithParent(cmd)
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

func stillOpen(conns []net.Conn) (open []net.Conn) {
	for _, conn := range conns {
		_ = conn.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		if _, err := io.ReadAll(conn); os.IsTimeout(err) {
			open = append(open, conn)
		}
	}
	return open
}
