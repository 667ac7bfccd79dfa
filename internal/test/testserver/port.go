package testserver

import (
	"net"
	"os"
	"strconv"
	"testing"
)

// FreePort returns a loopback port that is the test's own until it ends.
//
// Between two runs of a server its port lies unused, so it must be one that the
// kernel gives to no outgoing connection and that no other test picks. It is
// taken from below the ephemeral range, and claimed by holding its UDP twin.
func FreePort(t testing.TB) string {
	t.Helper()
	const first, count = 12000, 18000
	for i := range count {
		port := strconv.Itoa(first + (os.Getpid()*97+i)%count)
		claim, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		if canListen("127.0.0.1:" + port) {
			t.Cleanup(func() { _ = claim.Close() })
			return port
		}
		_ = claim.Close()
	}
	t.Fatal("no free loopback port")
	return ""
}

// canListen tries the address. A process that another goroutine is starting has a copy of
// every socket until it runs its program, so the trial listener may outlive its Close.
func canListen(address string) bool {
	trial, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	_ = trial.Close()
	return !accepts(address)
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
