package sqs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// receipt is a received message, and the state of its lease.
type receipt struct {
	types.Message
	queue *queue

	now      time.Time // of the receive, on the broker's clock, and never ahead of it
	received time.Time // the same on ours
	expires  time.Time

	// How far a settle has come, so that its repeat does not do a step twice.
	copied  bool
	ended   bool
	endedBy adapters.Verb
}

// receive makes a request at once for each size, and returns what each brought.
// It fails only if it got nothing: what was received must reach the caller.
func (d *driver) receive(ctx context.Context, from *queue, sizes []int, lease, wait time.Duration) ([][]*receipt, error) {
	batches, errs := make([][]*receipt, len(sizes)), make([]error, len(sizes))
	var requests sync.WaitGroup
	for i, size := range sizes {
		requests.Go(func() { batches[i], errs[i] = d.receiveBatch(ctx, from, size, lease, wait) })
	}
	requests.Wait()
	if slices.ContainsFunc(batches, func(b []*receipt) bool { return len(b) > 0 }) {
		return batches, nil
	}
	return batches, batch.First(errs)
}

func (d *driver) receiveBatch(ctx context.Context, from *queue, size int, lease, wait time.Duration) ([]*receipt, error) {
	input := &awssqs.ReceiveMessageInput{
		QueueUrl:                    &from.url,
		MaxNumberOfMessages:         int32(size),
		VisibilityTimeout:           seconds(lease),
		WaitTimeSeconds:             seconds(wait),
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	}
	var try attempt
	if d.fifo {
		try = d.lostReceives.next(from.url, size, lease)
		input.ReceiveRequestAttemptId = &try.id
	}
	out, err := call(ctx, d, (*awssqs.Client).ReceiveMessage, input)
	if d.fifo && errors.Is(err, adapters.ErrUnreachable) {
		d.lostReceives.add(try)
	}
	if err != nil {
		return nil, err
	}
	received := time.Now()
	date, _ := awsmiddleware.GetServerTime(out.ResultMetadata) // whole seconds
	receipts := make([]*receipt, len(out.Messages))
	for i, m := range out.Messages {
		r := &receipt{Message: m, queue: from, now: date, received: received, expires: received.Add(lease)}
		if first := r.firstReceived(); first.After(date) {
			r.now = first
		}
		receipts[i] = r
	}
	return receipts, nil
}

func (r *receipt) time(name types.MessageSystemAttributeName) time.Time {
	return time.UnixMilli(number(r.Attributes, name))
}

func (r *receipt) sent() time.Time { return r.time(types.MessageSystemAttributeNameSentTimestamp) }

// firstReceived returns the time of the sending if SQS gives no other.
func (r *receipt) firstReceived() time.Time {
	if first := r.time(types.MessageSystemAttributeNameApproximateFirstReceiveTimestamp); first.UnixMilli() > 0 {
		return first
	}
	return r.sent()
}

// earlier is how often the message was received before.
func (r *receipt) earlier() int {
	return max(int(number(r.Attributes, types.MessageSystemAttributeNameApproximateReceiveCount))-1, 0)
}

func (r *receipt) group() string {
	return r.Attributes[string(types.MessageSystemAttributeNameMessageGroupId)]
}

func (r *receipt) id() string { return aws.ToString(r.MessageId) }

func (r *receipt) body() []byte { return []byte(aws.ToString(r.Body)) }

// decode returns the message, or one whose payload is the body and why.
func (d *driver) decode(r *receipt) (adapters.Message, error) {
	m, err := d.format.Decode(r.body())
	if err != nil {
		m = adapters.Message{Payload: r.body()}
	}
	m.ID = cmp.Or(m.ID, r.id())
	m.Profile = cmp.Or(m.Profile, adapters.DefaultProfile)
	return m, err
}

func hiding(handle *string, d time.Duration, err *error) job[visibilityEntry] {
	return job[visibilityEntry]{entry: visibilityEntry{ReceiptHandle: handle, VisibilityTimeout: seconds(d)}, err: err}
}

func deleting(handle *string, err *error) job[deleteEntry] {
	return job[deleteEntry]{entry: deleteEntry{ReceiptHandle: handle}, err: err}
}
