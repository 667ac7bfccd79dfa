package rewrite_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/adapters/rewrite"
)

var writer = rewrite.Writer{Format: envelope.Format{}, Text: true, Limit: 1000}

func TestWhatWasPushedCanAlwaysBeCopied(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payload := bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, rapid.IntRange(0, 1000).Draw(t, "size"))
		body, err := writer.Push(adapters.Message{Job: "send", Payload: payload})
		if tooLarge, ok := errors.AsType[*adapters.TooLargeError](err); ok && tooLarge.Size > tooLarge.Limit && len(payload) > 500 {
			return
		}
		settle := adapters.Settle{
			Delivery: &adapters.Delivery{Message: adapters.Message{ID: "5fea7756-0ea4-451a-a703-a558b933e274"}},
			Tally:    adapters.Tally{Attempts: 1<<31 - 1, Lost: 1<<31 - 1, Unknown: 24 * time.Hour},
			Delay:    10_000 * time.Hour,
			Error:    "down: " + strings.Repeat(rapid.String().Draw(t, "error"), 50),
		}
		body, err = writer.Settle(body, settle)
		m, _ := writer.Format.Decode(body)
		if err != nil || len(body) > writer.Limit || !bytes.Equal(m.Payload, payload) || m.Tally != settle.Tally || m.Delay != settle.Delay || m.ID != settle.Delivery.ID {
			t.Fatalf("got %q, %v", body, err)
		}
		cutEarly := m.Error != settle.Error && len(body) <= writer.Limit-3*utf8.UTFMax
		if !strings.HasPrefix(settle.Error, m.Error) || !utf8.ValidString(m.Error) || cutEarly {
			t.Fatalf("the error became %q", m.Error)
		}
	})
}

func TestARetryStartsAfresh(t *testing.T) {
	got, err := writer.Retry([]byte("slmq/1 job=send&id=7&delay=5&attempts=3&lost=2&error=down\n{}"))
	if want := "slmq/1 job=send&id=7&error=down\n{}"; err != nil || string(got) != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestAnUndecodableBodyKeepsItsBytes(t *testing.T) {
	got, err := writer.Settle([]byte("\xff{"), adapters.Settle{Error: "unreadable"})
	if err != nil || string(got) != "\xff{" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFullBodyHasNoCopy(t *testing.T) {
	body := []byte("slmq/1 job=send&id=7\n" + strings.Repeat("x", 979))
	_, err := writer.Settle(body, adapters.Settle{Tally: adapters.Tally{Attempts: 1}, Error: "down"})
	if _, ok := errors.AsType[*adapters.TooLargeError](err); !ok {
		t.Errorf("got the error %v", err)
	}
}

func TestACopyKeepsTheFieldsOfANewerVersion(t *testing.T) {
	original := []byte("slmq/1 ttr=30&deadline=17&job=send&id=7&trace=a%26b+c&trace=d&urgent\n{}")
	released, err := writer.Settle(original, adapters.Settle{Tally: adapters.Tally{Attempts: 1}})
	if want := "slmq/1 job=send&id=7&attempts=1&deadline=17&trace=a%26b+c&trace=d&urgent\n{}"; err != nil || string(released) != want {
		t.Errorf("got %q, %v, want %q", released, err, want)
	}
	retried, err := writer.Retry(released)
	if want := "slmq/1 job=send&id=7&deadline=17&trace=a%26b+c&trace=d&urgent\n{}"; err != nil || string(retried) != want {
		t.Errorf("got %q, %v, want %q", retried, err, want)
	}
}
