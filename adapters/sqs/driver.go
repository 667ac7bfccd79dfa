package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/support/awsclient"
)

const (
	fifoSuffix = ".fifo"
	deadSuffix = "-dead"
	maxName    = 80
)

var (
	namePattern      = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.fifo)?$`)
	regionPattern    = regexp.MustCompile(`^[a-z0-9-]+$`)
	urlRegionPattern = regexp.MustCompile(`^https://sqs\.([a-z0-9-]+)\.amazonaws\.com[/.]`)
)

type driver struct {
	adapters.Uninspectable
	broker *broker

	name     string
	givenURL string // if the queue was named by its URL
	region   string
	fifo     bool
	format   adapters.Format

	// What SQS has said of the queue and of its dead-letter queue; nil until then.
	knownMain, knownDead atomic.Pointer[queue]

	width    atomic.Int32  // how many receives the next claim makes at once
	scanning chan struct{} // held by a scan, since it hides what it has seen

	lostReceives lostReceives
	copyRefusals copyRefusals
}

func (b *broker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	d := &driver{
		broker:   b,
		name:     spec.Name,
		region:   cmp.Or(b.region, b.client.Options().Region),
		format:   envelope.Or(spec.Format),
		scanning: make(chan struct{}, 1),
	}
	if strings.Contains(spec.Name, "://") {
		if !awsclient.IsHTTP(spec.Name) || strings.Contains(spec.Name, "?") {
			return nil, errors.New("sqs: a queue's URL is like https://sqs.REGION.amazonaws.com/ACCOUNT/NAME, with no credentials or options")
		}
		d.givenURL, d.name = spec.Name, spec.Name[strings.LastIndex(spec.Name, "/")+1:]
		if match := urlRegionPattern.FindStringSubmatch(spec.Name); match != nil {
			d.region = match[1]
		}
	}
	if len(d.name) > maxName || !namePattern.MatchString(d.name) {
		return nil, fmt.Errorf(`sqs: %.100q cannot name a queue, which takes up to %d of A-Z, a-z, 0-9, "-" and "_", and may end in %s: set "name" on the queue`, d.name, maxName, fifoSuffix)
	}
	if d.region == "" {
		return nil, errors.New("sqs: no region: write sqs://REGION, or set AWS_REGION")
	}
	d.fifo = strings.HasSuffix(d.name, fifoSuffix)
	return d, nil
}

func (d *driver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{
		Delays:     !d.fifo,
		Ordered:    d.fifo,
		LongPoll:   d.broker.wait,
		PurgeDelay: purgeDelay,
		Batch:      maxBatch,
		Lists:      []adapters.Status{adapters.Failed},
		Actions:    []adapters.Action{adapters.Retry, adapters.Delete},
	}
}

func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	reply := adapters.Reply{Errors: d.settle(ctx, settles, claim.Lease)}
	if claim.Max <= 0 {
		return reply, nil
	}
	var err error
	reply.Deliveries, err = d.claim(ctx, claim)
	return reply, err
}

// method is a method of the SDK's client.
type method[In, Out any] func(*awssqs.Client, context.Context, In, ...func(*awssqs.Options)) (Out, error)

// call makes one call of the SDK, and marks its error as the contracts ask.
func call[In, Out any](ctx context.Context, d *driver, method method[In, Out], in In) (Out, error) {
	if d.broker.open.Err() != nil {
		var none Out
		return none, errors.New("sqs: the broker is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.broker.open, cancel)()

	var watch awsclient.Watch
	out, err := method(d.broker.client, ctx, in, func(o *awssqs.Options) {
		o.Region, o.HTTPClient = d.region, watch.Around(o.HTTPClient)
	})
	err = watch.Mark(err)
	if _, missing := errors.AsType[*types.QueueDoesNotExist](err); missing && !errors.Is(err, adapters.ErrUnreachable) {
		// Looking again makes the queue anew, if that is allowed.
		d.knownMain.Store(nil)
		d.knownDead.Store(nil)
		err = fmt.Errorf("%w: %w", adapters.ErrNotFound, err)
	}
	return out, err
}

// notSent marks the passing failure of a step that comes before a send.
func notSent(err error) error {
	if errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent) {
		return fmt.Errorf("%w: %w", adapters.ErrNotSent, err)
	}
	return err
}
