package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
)

// origin returns the queue that a dead letter came from. It is empty if another
// program sent the message, or if the message had no room for a note.
func (r *receipt) origin() string {
	source := r.Attributes[string(types.MessageSystemAttributeNameDeadLetterQueueSourceArn)]
	return cmp.Or(r.note().Get("queue"), nameInARN(source))
}

// buriedHere tells whether a dead letter may be this queue's, which is enough to
// show it, and to change it by its ID.
func (d *driver) buriedHere(r *receipt) bool { return cmp.Or(r.origin(), d.name) == d.name }

// ownership picks the dead letters that are surely this queue's, for a change to
// many. Those of unknown origin count only if no other queue buries here.
type ownership struct {
	d    *driver
	dead *queue

	asked    bool
	doubt    error // why the dead-letter queue may be shared; nil if it is not
	doubtful int   // how many were passed over for that
}

func (o *ownership) owns(ctx context.Context, r *receipt) bool {
	if origin := r.origin(); origin != "" {
		return origin == o.d.name
	}
	if !o.asked {
		o.asked, o.doubt = true, o.checkUnshared(ctx)
	}
	if o.doubt != nil {
		o.doubtful++
	}
	return o.doubt == nil
}

// passedOver returns an error if some dead letters were left for their unknown origin.
func (o *ownership) passedOver() error {
	if o.doubtful == 0 {
		return nil
	}
	return incomplete("%d dead letters are left, since they do not say which queue they came from, and %v: "+
		"retry or delete them by their ids", o.doubtful, o.doubt)
}

// checkUnshared returns nil if no other queue uses the dead-letter queue.
func (o *ownership) checkUnshared(ctx context.Context) error {
	const cannotTell = "it is not known whether other queues bury there (%w)"
	input := &awssqs.ListDeadLetterSourceQueuesInput{QueueUrl: &o.dead.url}
	sources, err := call(ctx, o.d, (*awssqs.Client).ListDeadLetterSourceQueues, input)
	if err != nil {
		return fmt.Errorf(cannotTell, err)
	}
	other := slices.IndexFunc(sources.QueueUrls, func(url string) bool { return path.Base(url) != o.d.name })
	if other >= 0 {
		return fmt.Errorf("%s buries there too", path.Base(sources.QueueUrls[other]))
	}

	// QUEUE-dead serves QUEUE without any redrive policy.
	name := path.Base(o.dead.url)
	stem, isImplicit := strings.CutSuffix(strings.TrimSuffix(name, fifoSuffix), deadSuffix)
	if !isImplicit || name == o.d.ownDeadName() {
		return nil
	}
	if o.d.fifo {
		stem += fifoSuffix
	}
	_, err = o.d.describe(ctx, o.dead.sibling(stem))
	switch {
	case err == nil:
		return fmt.Errorf("%s buries there too", stem)
	case errors.Is(err, adapters.ErrNotFound):
		return nil
	}
	return fmt.Errorf(cannotTell, err)
}
