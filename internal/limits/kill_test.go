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

	"github.com/slmq/go-slmq/internal/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

const childConfig = "SLMQ_TEST_CHILD_CONFIG"

// callHome is a job that runs for as long as its connection to the test lasts.
var callHome = slmq.Define[string]("job")

func TestKilledWorkersGiveTheirSharesBack(t *testing.T) {
	if text := os.Getenv(childConfig); text != "" {
		workAsChild(t, text)
		return
	}
	eachServer(t, killWorkers)
}

func workAsChild(t *testing.T, text string) {
	var config queuemanager.Config
	must(t, json.Unmarshal([]byte(text), &config))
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
	w, err := newManager(t, config).Worker([]slmq.Handler{slmq.Handle(callHome, job)}, "q")
	must(t, err)
	must(t, w.Run(t.Context()))
}

func killWorkers(t *testing.T, config queuemanager.Config) {
	kills := 2
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		kills = 20
	}
	home, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer home.Close()
	config.Defaults.Lease = 2 * time.Second
	push := newManager(t, config).Pusher().Queue("q")
	for range 2*kills + 4 {
		_, err := push.PushTask(t.Context(), callHome.Task(home.Addr().String()))
		must(t, err)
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
			must(t, home.SetDeadline(time.Now().Add(patience)))
			conn, err := home.Accept()
			must(t, err)
			defer conn.Close()
			_, err = fmt.Fscanln(conn, &pid)
			must(t, err)
			jobs = append(stillOpen(jobs), conn)
		}
		must(t, home.SetDeadline(time.Now().Add(300*time.Millisecond)))
		if conn, err := home.Accept(); err == nil {
			defer conn.Close()
			_, _ = fmt.Fscanln(conn, &pid)
			if jobs = append(stillOpen(jobs), conn); len(jobs) > 2 {
				t.Fatal("three tasks run at once")
			}
		}
		if victim := children[pid]; victim != nil {
			must(t, victim.Process.Kill())
			_ = victim.Wait()
			startChild()
		}
	}
}

func childWorker(t *testing.T, config queuemanager.Config) *exec.Cmd {
	text, err := json.Marshal(config)
	must(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledWorkersGiveTheirSharesBack$")
	cmd.Env, cmd.Stdout = append(os.Environ(), childConfig+"="+string(text)), os.Stderr
	testserver.DieWithParent(cmd)
	must(t, cmd.Start())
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
