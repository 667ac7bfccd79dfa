package sqs_test

import (
	"net/http"
	"strings"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestABadURLOrNameIsRefusedWithItsFix(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ url, name, want string }{
		{"sqs://eu-west-1?craete=true", "q", "the options are endpoint, create, wait"},
		{"sqs://eu-west-1?create=maybe", "q", "true or false"},
		{"sqs://eu-west-1?wait=21s", "q", "1s to 20s"},
		{"sqs://eu-west-1?wait=0s", "q", "1s to 20s"},
		{"sqs://eu-west-1?endpoint=localhost:4566", "q", "like http://localhost:4566"},
		{"sqs://eu-west-1?endpoint=http://ann:secret@localhost", "q", "no credentials"},
		{"sqs://key:secret@eu-west-1", "q", "AWS_ACCESS_KEY_ID"},
		{"sqs://localhost:4566", "q", "?endpoint="},
		{"sqs://eu-west-1/123/mail", "q", `goes in its "name"`},
		{"sqs://localhost:9494/messages?sslmode=disable", "q", `write sqs:?endpoint=http://localhost:9494, and use the queue "messages"`},
		{"sqs://localstack/000000000000/messages", "q", `write sqs:?endpoint=https://localstack, and use the queue "messages"`},
		{"sqs://key:secret@sqs.eu-west-3.amazonaws.com/messages", "q", `write sqs://eu-west-3, and use the queue "messages"; credentials`},
		{"sqs://sqs.eu-west-3.amazonaws.com/123/messages?auto_setup=true", "q", `write sqs://eu-west-3?create=true, and use`},
		{"sqs://default?region=us-east-2&queue_name=mail&access_key=a&secret_key=secret", "q", `write sqs://us-east-2, and use the queue "mail"; credentials`},
		{"sqs://default", "q", "write sqs://REGION"},
		{"sqs://key:se/secret@default/messages", "q", "AWS_ACCESS_KEY_ID"},
		{"sqs://key:12/secret@default", "q", "AWS_ACCESS_KEY_ID"},
		{"sqs://eu-west-1", "https://sqs.eu-west-1.amazonaws.com/1/q?secret_key=secret", "ACCOUNT/NAME"},
		{"sqs:", "q", "set AWS_REGION"},
		{"sqs://eu-west-1", "mail.out", `set "name"`},
		{"sqs://eu-west-1", strings.Repeat("q", 81), "up to 80"},
		{"sqs://eu-west-1", "https://ann:secret@localhost/1/q", "ACCOUNT/NAME"},
	} {
		broker, err := sqs.Adapter{}.Connect(c.url, adapters.ConnectOptions{})
		if err == nil {
			_, err = broker.Open(adapters.QueueSpec{Name: c.name})
			expect.NoError(t, broker.Close())
		}
		says(t, err, c.want)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: the error repeats the password: %v", c.url, err)
		}
	}
}

type clientFunc func(*http.Request) (*http.Response, error)

func (f clientFunc) Do(r *http.Request) (*http.Response, error) { return f(r) }

func TestAQueueURLNeedsNoLookUpAndGivesTheRegion(t *testing.T) {
	t.Parallel()
	const queueURL = "https://sqs.ap-south-1.amazonaws.com/123/mail"
	s := newStub(t)
	var signature string
	client := clientAt(s.addr, func(o *awssqs.Options) {
		o.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
			signature = r.Header.Get("Authorization")
			return http.DefaultClient.Do(r)
		})
	})
	openWith(t, sqs.Adapter{Client: client}, "sqs:", adapters.QueueSpec{Name: queueURL}).send(message("a"))
	expect.Equal(t, "the look-ups", len(s.seen("GetQueueUrl")), 0)
	expect.Equal(t, "the queue", s.seen("SendMessageBatch")[0].QueueURL, queueURL)
	expect.Equal(t, "signed for the queue's region", strings.Contains(signature, "/ap-south-1/"), true)
}

func TestMissingCredentialsAreNoOutage(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err := open(t, urlAt(newStub(t).addr), "q").Check(t.Context())
	says(t, err, "found no AWS credentials")
	expect.Equal(t, "the verdict", verdict(err), "refused")
}
