package raw_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/rewrite"
	"github.com/slmq/go-slmq/formats/raw"
	"github.com/slmq/go-slmq/queuemanager"
)

const notification = `{"Type":"Notification","MessageId":"n-1","TopicArn":"arn:aws:sns:eu-west-1:1:t","Subject":"hi",` +
	`"Message":"{\"Records\":[]}","MessageAttributes":{"tenant":{"Type":"String","Value":"acme"}}}`

func TestTheJobIsNamedAfterTheQueueOrByASetting(t *testing.T) {
	for options, want := range map[queuemanager.Setting]raw.Format{"": {Job: "uploads"}, "{job: resize, sns: true}": {Job: "resize", SNS: true}} {
		if got, err := raw.Plugin().New("uploads", options); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", options, got, err)
		}
	}
	if _, err := raw.Plugin().New("uploads", "{jbo: resize}"); err == nil {
		t.Error("an unknown option was accepted")
	}
}

func TestUnwrapsNotificationsOnRequest(t *testing.T) {
	m, err := raw.Format{Job: "a", SNS: true}.Decode([]byte(notification))
	if err != nil || m.ID != "n-1" || string(m.Payload) != `{"Records":[]}` || m.Metadata["sns.subject"] != "hi" || m.Metadata["sns.attribute.tenant"] != "acme" {
		t.Errorf("got %+v, %v", m, err)
	}
	for body, sns := range map[string]bool{notification: false, `{"Type":"Notification","Message":"no topic"}`: true, "no JSON": true} {
		if m, err := (raw.Format{Job: "a", SNS: sns}).Decode([]byte(body)); err != nil || string(m.Payload) != body {
			t.Errorf("%s: got %+v, %v", body, m, err)
		}
	}
}

func TestRefusesWhatABodyHasNoRoomFor(t *testing.T) {
	for _, m := range []adapters.Message{
		{Job: "other"}, {Job: "a", Metadata: map[string]string{"k": "v"}}, {Job: "a", MaxAttempts: 1}, {Job: "a", RetryFor: time.Hour},
		{Job: "a", Key: "k"},
		{Job: "a", Tracked: true}, {Job: "a", Blob: "b"}, {Job: "a", Delay: time.Hour}, {Job: "a", Payload: []byte{0}},
	} {
		if _, err := (raw.Format{Job: "a"}).Encode(m, true); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%+v: got the error %v", m, err)
		}
	}
}

func TestAnEmptyListFitsAStructOrAMap(t *testing.T) {
	for _, payload := range []any{new(struct{ A int }), new(map[string]int), new([]int), new(json.RawMessage)} {
		if err := (raw.Format{}).Unmarshal([]byte("[]"), payload); err != nil {
			t.Errorf("%T: %v", payload, err)
		}
	}
	if (raw.Format{}).Unmarshal([]byte("[]"), new(int)) == nil {
		t.Error("it went into an int")
	}
}

func FuzzAPayloadSurvivesAPushAndARetry(f *testing.F) {
	for _, payload := range []string{"", "{}", "\xff\x00", "slmq/1 job=other\n{}", "slmq/9"} {
		f.Add([]byte(payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		writer := rewrite.Writer{Format: raw.Format{Job: "a"}, Limit: 1 << 30}
		body, err := writer.Push(adapters.Message{ID: "7", Job: "a", Payload: payload})
		if err != nil {
			t.Fatal(err)
		}
		settle := adapters.Settle{Delivery: &adapters.Delivery{Message: adapters.Message{ID: "7"}}, Tally: adapters.Tally{Attempts: 1}}
		if body, err = writer.Settle(body, settle); err != nil {
			t.Fatal(err)
		}
		if m, err := writer.Format.Decode(body); err != nil || m.ID != "7" || m.Job != "a" || m.Tally != settle.Tally || string(m.Payload) != string(payload) {
			t.Fatalf("got %+v, %v", m, err)
		}
	})
}
