package testserver_test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/testserver"
)

// echo returns a proxy to a server that repeats each line, and says "bye" when
// the client has no more. It also reports the lines.
func echo(t *testing.T) (*testserver.Proxy, <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	heard := make(chan string, 100)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					heard <- lines.Text()
					_, _ = io.WriteString(conn, lines.Text())
				}
				_, _ = io.WriteString(conn, "bye")
			}()
		}
	}()
	return testserver.NewProxy(t, listener.Addr().String()), heard
}

func dial(t *testing.T, p *testserver.Proxy) net.Conn {
	conn, err := net.Dial("tcp", p.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func ask(conn net.Conn, line string, testTimeout time.Duration) error {
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	if _, err := io.WriteString(conn, line+"\n"); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, len(line)))
	return err
}

func works(t *testing.T, conn net.Conn) net.Conn {
	t.Helper()
	if err := ask(conn, "ping", time.Minute); err != nil {
		t.Fatal(err)
	}
	return conn
}

func isClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := ask(conn, "anyone?", time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want a closed connection", err)
	}
}

func TestProxyCutsAndRefuses(t *testing.T) {
	p, _ := echo(t)
	conn := works(t, dial(t, p))
	p.Cut()
	isClosed(t, conn)
	conn = works(t, dial(t, p))
	p.Refuse()
	isClosed(t, conn)
	if conn, err := net.Dial("tcp", p.Addr); err == nil { // the reset may come this soon
		defer conn.Close()
		isClosed(t, conn)
	}
	p.Resume()
	works(t, dial(t, p))
	if p.Connections() != 4 {
		t.Errorf("counted %d connections, want 4", p.Connections())
	}
}

func TestProxyStallsOnlyOpenConnections(t *testing.T) {
	p, _ := echo(t)
	conn := works(t, dial(t, p))
	p.Stall()
	if err := ask(conn, "anyone?", 200*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want silence", err)
	}
	works(t, dial(t, p))
}

func TestProxyDropsAReplyAfterPassingTheRequest(t *testing.T) {
	p, heard := echo(t)
	p.DropReplies()
	isClosed(t, dial(t, p))
	if len(heard) != 1 {
		t.Errorf("the server heard %d lines, want one", len(heard))
	}
	p.Resume()
	works(t, dial(t, p))
}

func TestProxyAddsLatencyAndPassesAHalfClose(t *testing.T) {
	p, _ := echo(t)
	p.SetLatency(100 * time.Millisecond)
	start := time.Now()
	conn := works(t, dial(t, p))
	if took := time.Since(start); took < 100*time.Millisecond {
		t.Errorf("a round trip took only %v", took)
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	if rest, err := io.ReadAll(conn); string(rest) != "bye" {
		t.Errorf("got %q and %v after a half-close, want the server's last words", rest, err)
	}
}
