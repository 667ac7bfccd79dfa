package sqs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/rewrite"
)

// defaultGroup holds the tasks of a FIFO queue that name no group.
const defaultGroup = "default"

type attributes = map[string]types.MessageAttributeValue

func (d *driver) Send(ctx context.Context, messages []adapters.Message) []error {
	if len(messages) == 0 {
		return nil
	}
	q, err := d.mainQueue(ctx)
	if err != nil {
		return batch.Fail(len(messages), notSent(err))
	}
	errs := make([]error, len(messages))
	jobs := make([]job[sendEntry], 0, len(messages))
	for i, m := range messages {
		var entry sendEntry
		if entry, errs[i] = d.newEntry(q, m); errs[i] == nil {
			jobs = append(jobs, sending(entry, &errs[i]))
		}
	}
	d.sendAll(ctx, q, jobs)
	return batch.Part(errs, 0, len(errs))
}

func (d *driver) newEntry(q *queue, m adapters.Message) (sendEntry, error) {
	body, err := d.writer(q.limit).Push(m)
	if err != nil {
		return sendEntry{}, err
	}
	if len(body) == 0 {
		return sendEntry{}, adapters.Unsupported("SQS takes no empty message: give the task a payload")
	}
	entry := sendEntry{MessageBody: new(string(body)), DelaySeconds: delaySeconds(m.Delay)}
	if d.fifo {
		entry.MessageGroupId = token(cmp.Or(m.Group, defaultGroup))
		entry.MessageDeduplicationId = token(cmp.Or(m.Dedup, m.ID, rand.Text()))
	} else {
		entry.MessageGroupId = token(m.Key)
	}
	return entry, nil
}

func (d *driver) writer(limit int) rewrite.Writer {
	return rewrite.Writer{Format: d.format, Text: true, Limit: limit}
}

// delaySeconds is the part of a delay that SQS waits by itself. The body has the
// whole, and whoever receives the message early puts it back for the rest.
func delaySeconds(delay time.Duration) int32 { return seconds(min(delay, maxDelay)) }

// token returns a group or deduplication ID, or nil for no text. SQS allows up to
// 128 letters, digits and punctuation marks; other text goes by its hash.
func token(text string) *string {
	if text == "" {
		return nil
	}
	if len(text) > 128 || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		sum := sha256.Sum256([]byte(text))
		text = hex.EncodeToString(sum[:])
	}
	return &text
}

func sending(entry sendEntry, err *error) job[sendEntry] {
	return job[sendEntry]{entry: entry, size: len(*entry.MessageBody) + sizeOf(entry.MessageAttributes), err: err}
}

// sizeOf is what attributes add to the size of a message.
func sizeOf(a attributes) (size int) {
	for name, value := range a {
		size += len(name) + len(aws.ToString(value.DataType)) + len(aws.ToString(value.StringValue)) + len(value.BinaryValue)
	}
	return size
}
