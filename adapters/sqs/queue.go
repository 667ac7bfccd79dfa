package sqs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
)

// queue is what SQS says of a queue.
type queue struct {
	url       string
	limit     int // of a message with its attributes, in bytes
	retention time.Duration
	waits     bool // a receive that names no wait is a long poll
	redrive   redrive

	visible, hidden, delayed int64
}

// sibling returns the URL of another queue in the same account and region.
func (q *queue) sibling(name string) string { return q.url[:strings.LastIndex(q.url, "/")+1] + name }

// redrive is zero for a queue with no redrive policy.
type redrive struct {
	target   string // the dead-letter queue's name
	receives int64
}

func (d *driver) mainQueue(ctx context.Context) (*queue, error) {
	if q := d.knownMain.Load(); q != nil {
		return q, nil
	}
	return d.lookUpMain(ctx)
}

func (d *driver) deadQueue(ctx context.Context) (*queue, error) {
	if q := d.knownDead.Load(); q != nil {
		return q, nil
	}
	main, err := d.mainQueue(ctx)
	if err != nil {
		return nil, err
	}
	return d.lookUpDead(ctx, main)
}

func (d *driver) lookUpMain(ctx context.Context) (*queue, error) {
	var q *queue
	url, err := d.mainURL(ctx)
	if err == nil {
		q, err = d.describe(ctx, url)
	}
	if errors.Is(err, adapters.ErrNotFound) {
		q, err = d.create(ctx, d.name, "the queue")
	}
	if err == nil {
		d.knownMain.Store(q)
	}
	return q, err
}

func (d *driver) mainURL(ctx context.Context) (string, error) {
	if q := d.knownMain.Load(); q != nil {
		return q.url, nil
	}
	if d.givenURL != "" {
		return d.givenURL, nil
	}
	out, err := call(ctx, d, (*awssqs.Client).GetQueueUrl, &awssqs.GetQueueUrlInput{QueueName: &d.name})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.QueueUrl), nil
}

func (d *driver) lookUpDead(ctx context.Context, main *queue) (*queue, error) {
	name := cmp.Or(main.redrive.target, d.ownDeadName())
	if len(name) > maxName {
		return nil, fmt.Errorf("sqs: dead-letter queue %w: %s is too long a name; give the queue a redrive policy", adapters.ErrNotFound, name)
	}
	// A dead-letter queue is in the account and region of its source.
	q, err := d.describe(ctx, main.sibling(name))
	if errors.Is(err, adapters.ErrNotFound) {
		d.knownMain.Store(main) // it is not the one that is missing
		q, err = d.create(ctx, name, "the dead-letter queue, for buried tasks,")
	}
	if err == nil {
		d.knownDead.Store(q)
	}
	return q, err
}

func (d *driver) ownDeadName() string {
	if d.fifo {
		return strings.TrimSuffix(d.name, fifoSuffix) + deadSuffix + fifoSuffix
	}
	return d.name + deadSuffix
}

func (d *driver) describe(ctx context.Context, url string) (*queue, error) {
	out, err := call(ctx, d, (*awssqs.Client).GetQueueAttributes, &awssqs.GetQueueAttributesInput{
		QueueUrl:       &url,
		AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
	})
	if err != nil {
		return nil, err
	}
	attributes := out.Attributes
	return &queue{
		url:       url,
		limit:     int(cmp.Or(number(attributes, types.QueueAttributeNameMaximumMessageSize), maxBytes)),
		retention: time.Duration(number(attributes, types.QueueAttributeNameMessageRetentionPeriod)) * time.Second,
		waits:     number(attributes, types.QueueAttributeNameReceiveMessageWaitTimeSeconds) > 0,
		redrive:   parseRedrive(attributes[string(types.QueueAttributeNameRedrivePolicy)]),
		visible:   number(attributes, types.QueueAttributeNameApproximateNumberOfMessages),
		hidden:    number(attributes, types.QueueAttributeNameApproximateNumberOfMessagesNotVisible),
		delayed:   number(attributes, types.QueueAttributeNameApproximateNumberOfMessagesDelayed),
	}, nil
}

// create makes a queue that was not found, or says why it may not. A queue that
// was named by its URL may be another account's, so it is never made.
func (d *driver) create(ctx context.Context, name, role string) (*queue, error) {
	if !d.broker.create || d.givenURL != "" {
		return nil, fmt.Errorf("sqs: %s %s was %w in %s: create it, or let a push or a worker do so: name the queue plainly and add create=true to the sqs: URL", role, name, adapters.ErrNotFound, d.region)
	}
	attributes := map[string]string{string(types.QueueAttributeNameMessageRetentionPeriod): strconv.Itoa(int(seconds(maxRetention)))}
	if d.fifo {
		attributes[string(types.QueueAttributeNameFifoQueue)] = "true"
	}
	out, err := call(ctx, d, (*awssqs.Client).CreateQueue, &awssqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	if err != nil {
		return nil, err
	}
	return &queue{url: aws.ToString(out.QueueUrl), limit: maxBytes, retention: maxRetention}, nil
}

func parseRedrive(text string) redrive {
	var policy struct {
		DeadLetterTargetArn string
		MaxReceiveCount     json.Number // SQS gives it with or without quotes
	}
	if json.Unmarshal([]byte(text), &policy) != nil {
		return redrive{}
	}
	receives, _ := policy.MaxReceiveCount.Int64()
	return redrive{target: nameInARN(policy.DeadLetterTargetArn), receives: cmp.Or(receives, 10)}
}

func nameInARN(arn string) string { return arn[strings.LastIndex(arn, ":")+1:] }

// number reads an attribute, which is zero if it is absent.
func number[Name ~string](attributes map[string]string, name Name) int64 {
	n, _ := strconv.ParseInt(attributes[string(name)], 10, 64)
	return n
}
