package sqs_test

import (
	"strings"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestContract(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"Standard": func(t *testing.T) { adaptertest.Run(t, harness(testserver.Moto(t).Addr, "")) },
		"FIFO":     func(t *testing.T) { adaptertest.Run(t, harness(testserver.Moto(t).Addr, ".fifo")) },
	})
}

func harness(addr, suffix string) adaptertest.Harness {
	return adaptertest.Harness{
		Adapter:       sqs.Adapter{},
		URL:           func(*testing.T) string { return urlAt(addr) + "&create=true" },
		URLAt:         urlAt,
		Suffix:        suffix,
		CreatesQueues: true,
		WriteRaw: func(t *testing.T, _, queue string, body []byte) {
			writeRaw(t, addr, queue, awssqs.SendMessageInput{MessageBody: new(string(body))})
		},
		Shortfalls: adaptertest.Shortfalls{WholeSeconds: true, LateSettles: true, ApproximateOrder: true},
	}
}

func writeRaw(t *testing.T, addr, queue string, in awssqs.SendMessageInput) {
	t.Helper()
	client := clientAt(addr)
	found, err := client.GetQueueUrl(t.Context(), &awssqs.GetQueueUrlInput{QueueName: &queue})
	expect.NoError(t, err)
	in.QueueUrl = found.QueueUrl
	if strings.HasSuffix(queue, ".fifo") {
		in.MessageGroupId, in.MessageDeduplicationId = new("by-hand"), new(uniqueName())
	}
	_, err = client.SendMessage(t.Context(), &in)
	expect.NoError(t, err)
}
