package sqs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/awsclient"
)

// maxCalls is how many requests one step has under way.
const maxCalls = 32

type (
	sendEntry       = types.SendMessageBatchRequestEntry
	deleteEntry     = types.DeleteMessageBatchRequestEntry
	visibilityEntry = types.ChangeMessageVisibilityBatchRequestEntry
)

// job is one entry of a batch call, with the place for its outcome.
type job[Entry any] struct {
	entry Entry
	size  int
	err   *error
}

// runBatches makes the requests for the jobs, at once or in order. Request returns
// the entries that failed; an entry's ID is its index in the request. Action is the
// permission that it takes.
//
// A failure that may pass keeps further requests from starting, so that an outage
// shows quickly. So does any failure, if they go in order.
func runBatches[Entry any](action string, jobs []job[Entry], inOrder bool, request func([]Entry) ([]types.BatchResultErrorEntry, error)) {
	slots := make(chan error, maxCalls) // each holds the reason to stop, if there is one
	for range maxCalls {
		if slots <- nil; inOrder {
			break
		}
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	for len(jobs) > 0 {
		if stop := <-slots; stop != nil {
			for _, j := range jobs {
				*j.err = fmt.Errorf("%w: an earlier batch failed: %v", adapters.ErrNotSent, stop) //nolint:errorlint // that batch's verdict is not this one's
			}
			return
		}
		next := jobs[:batchLength(jobs)]
		jobs = jobs[len(next):]
		requests.Go(func() { slots <- runBatch(action, next, inOrder, request) })
	}
}

func batchLength[Entry any](jobs []job[Entry]) int {
	n, bytes := 1, jobs[0].size
	for n < min(len(jobs), maxBatch) && bytes+jobs[n].size <= maxBytes {
		bytes += jobs[n].size
		n++
	}
	return n
}

func runBatch[Entry any](action string, jobs []job[Entry], inOrder bool, request func([]Entry) ([]types.BatchResultErrorEntry, error)) (stop error) {
	entries := make([]Entry, len(jobs))
	for i, j := range jobs {
		entries[i] = j.entry
	}
	failed, err := request(entries)
	errs := batch.Fail(len(jobs), err)
	for _, failure := range failed {
		if i, err := strconv.Atoi(aws.ToString(failure.Id)); err == nil && i >= 0 && i < len(jobs) {
			errs = batch.Set(errs, len(jobs), i, entryError(action, failure))
		}
	}
	for i, j := range jobs {
		*j.err = batch.At(errs, i)
	}
	if inOrder && err == nil {
		return batch.First(errs)
	}
	if errors.Is(err, adapters.ErrUnreachable) || inOrder {
		return err
	}
	return nil
}

// entryError never says that nothing was sent: the SDK may have made an earlier
// attempt, whose reply was lost.
func entryError(action string, failure types.BatchResultErrorEntry) error {
	code, message := aws.ToString(failure.Code), aws.ToString(failure.Message)
	err := fmt.Errorf("sqs: %s: %s", code, message)
	// A key or a permission is for a person to mend, whoever SQS says is at fault.
	refused := strings.HasPrefix(strings.ToUpper(code), "KMS") || strings.Contains(code, "AccessDenied")
	switch {
	case strings.HasSuffix(code, "MessageNotInflight"), strings.HasSuffix(code, "ReceiptHandleIsInvalid"),
		strings.HasSuffix(code, "InvalidParameterValue") && (strings.Contains(message, "ReceiptHandle") || strings.Contains(message, "VisibilityTimeout")):
		return fmt.Errorf("%w: %w", adapters.ErrLeaseLost, err)
	case awsclient.PassingCode(code), !failure.SenderFault && !refused:
		return fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
	}
	return awsclient.NamePermission(err, code, action)
}

func (d *driver) sendAll(ctx context.Context, to *queue, jobs []job[sendEntry]) {
	runBatches("sqs:SendMessage", jobs, d.fifo, func(entries []sendEntry) ([]types.BatchResultErrorEntry, error) {
		for i := range entries {
			entries[i].Id = new(strconv.Itoa(i))
		}
		out, err := call(ctx, d, (*awssqs.Client).SendMessageBatch, &awssqs.SendMessageBatchInput{QueueUrl: &to.url, Entries: entries})
		if err != nil {
			return nil, err
		}
		if len(out.Successful)+len(out.Failed) != len(entries) {
			return nil, fmt.Errorf("%w: the reply does not account for every message; is the endpoint SQS?", adapters.ErrUnreachable)
		}
		return out.Failed, nil
	})
}

func (d *driver) deleteAll(ctx context.Context, from *queue, jobs []job[deleteEntry]) {
	runBatches("sqs:DeleteMessage", jobs, false, func(entries []deleteEntry) ([]types.BatchResultErrorEntry, error) {
		for i := range entries {
			entries[i].Id = new(strconv.Itoa(i))
		}
		out, err := call(ctx, d, (*awssqs.Client).DeleteMessageBatch, &awssqs.DeleteMessageBatchInput{QueueUrl: &from.url, Entries: entries})
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
}

func (d *driver) hideAll(ctx context.Context, in *queue, jobs []job[visibilityEntry]) {
	runBatches("sqs:ChangeMessageVisibility", jobs, false, func(entries []visibilityEntry) ([]types.BatchResultErrorEntry, error) {
		for i := range entries {
			entries[i].Id = new(strconv.Itoa(i))
		}
		out, err := call(ctx, d, (*awssqs.Client).ChangeMessageVisibilityBatch, &awssqs.ChangeMessageVisibilityBatchInput{QueueUrl: &in.url, Entries: entries})
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
}
