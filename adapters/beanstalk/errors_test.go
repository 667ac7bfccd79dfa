package beanstalk_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// stub plays an empty server that has one special reply, for one command.
type stub struct {
	command, reply string

	mu          sync.Mutex
	connections int
	heard       []string
}

func startStub(t *testing.T, command, reply string) (*queue, *stub) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &stub{command: command, reply: reply}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(conn)
		}
	}()
	return open(t, listener.Addr().String(), adapters.QueueSpec{Name: "mail"}), s
}

func (s *stub) serve(conn net.Conn) {
	defer conn.Close()
	s.mu.Lock()
	s.connections++
	s.mu.Unlock()
	document := func(lines string) string { return fmt.Sprintf("OK %d\r\n---\n%s", len(lines)+4, lines) }
	replies := map[string]string{
		"stats": document("max-job-size: 65535\n"), "list-tubes": document("- mail\n"),
		"use": "USING mail", "watch": "WATCHING 2", "ignore": "WATCHING 1", "reserve-with-timeout": "TIMED_OUT",
		"stats-tube": "NOT_FOUND", "peek": "NOT_FOUND", "delete": "DELETED",
	}
	replies[s.command] = s.reply
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		s.mu.Lock()
		s.heard = append(s.heard, lines.Text())
		s.mu.Unlock()
		command, _, _ := strings.Cut(lines.Text(), " ")
		if reply, ok := replies[command]; ok { // any other line is part of a job's body
			fmt.Fprint(conn, reply, "\r\n")
		}
	}
}

func classOf(err error) string {
	switch {
	case err == nil:
		return "no error"
	case errors.Is(err, adapters.ErrNotSent):
		return "not sent"
	case errors.Is(err, adapters.ErrUnreachable):
		return "maybe sent"
	default:
		return "refusal"
	}
}

// TestRepliesAreClassified has each error of the protocol that a push, a claim or a count can meet.
func TestRepliesAreClassified(t *testing.T) {
	push := func(q *queue) error { return q.send(message()) }
	claim := func(q *queue) error {
		_, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1})
		return err
	}
	count := func(q *queue) error {
		_, err := q.Stats(t.Context())
		return err
	}
	check := func(q *queue) error {
		_, err := q.Check(t.Context())
		return err
	}
	for _, test := range []struct {
		call                 func(*queue) error
		command, reply, want string
	}{
		{push, "put", "INSERTED 7", "no error"},
		{push, "put", "DRAINING", "not sent"},
		{push, "put", "OUT_OF_MEMORY", "not sent"},
		{push, "put", "BURIED 7", "not sent"},
		{push, "put", "INTERNAL_ERROR", "maybe sent"},
		{push, "put", "JOB_TOO_BIG", "refusal"},
		{push, "put", "EXPECTED_CRLF", "refusal"},
		{push, "put", "BAD_FORMAT", "refusal"},
		{push, "put", "UNKNOWN_COMMAND", "refusal"},
		{push, "stats", "OUT_OF_MEMORY", "not sent"},
		{check, "stats", "OUT_OF_MEMORY", "not sent"},
		{check, "stats", "INTERNAL_ERROR", "not sent"},
		{check, "stats", "HTTP/1.1 400 Bad Request", "refusal"},
		{claim, "reserve-with-timeout", "TIMED_OUT", "no error"},
		{claim, "reserve-with-timeout", "DEADLINE_SOON", "no error"},
		{claim, "reserve-with-timeout", "OUT_OF_MEMORY", "maybe sent"},
		{claim, "watch", "OUT_OF_MEMORY", "maybe sent"},
		{claim, "ignore", "NOT_IGNORED", "refusal"},
		{count, "stats-tube", "NOT_FOUND", "no error"},
		{count, "stats-tube", "OUT_OF_MEMORY", "maybe sent"},
		{count, "list-tubes", "OUT_OF_MEMORY", "maybe sent"},
	} {
		t.Run(test.command+" "+test.reply, func(t *testing.T) {
			q, _ := startStub(t, test.command, test.reply)
			err := test.call(q)
			expect.Equal(t, fmt.Sprintf("the class of %v", err), classOf(err), test.want)
		})
	}
}

func TestAJobThatAPutBuriedIsDeleted(t *testing.T) {
	q, server := startStub(t, "put", "BURIED 7")
	expect.ErrorIs(t, q.send(message()), adapters.ErrNotSent)
	server.mu.Lock()
	defer server.mu.Unlock()
	expect.Equal(t, "the last command", server.heard[len(server.heard)-1], "delete 7")
}

func TestAPushDialsAgainAfterADrainingServer(t *testing.T) {
	q, server := startStub(t, "put", "DRAINING")
	for range 2 {
		expect.ErrorIs(t, q.send(message()), adapters.ErrNotSent)
	}
	server.mu.Lock()
	defer server.mu.Unlock()
	expect.Equal(t, "connections", server.connections, 2)
}
