package awsclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/slmq/go-slmq/adapters"
)

// Watch stands between one call of the SDK and its HTTP client. The SDK reports
// only the last of a call's attempts, but any of them may have had its effect.
type Watch struct {
	client aws.HTTPClient
	effect bool
}

// Around returns the client for the call to use.
func (w *Watch) Around(client aws.HTTPClient) aws.HTTPClient {
	w.client = client
	return w
}

// Do implements [aws.HTTPClient].
func (w *Watch) Do(request *http.Request) (*http.Response, error) {
	var asked, connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { asked.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	response, err := w.client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err == nil {
		w.effect = w.effect || response.StatusCode < 300 || response.StatusCode >= 500
		return response, nil
	}
	w.effect = w.effect || connected.Load() || !asked.Load() // a client that does not trace tells nothing

	// A connection that has gone silent rarely does so alone.
	if pool, ok := w.client.(interface{ CloseIdleConnections() }); ok && errors.Is(err, context.DeadlineExceeded) {
		pool.CloseIdleConnections()
	}
	return response, err
}

// Mark adds [adapters.ErrUnreachable] or [adapters.ErrNotSent] to the call's error,
// unless it is a refusal.
func (w *Watch) Mark(err error) error {
	switch {
	case err == nil:
		return nil
	case w.effect:
		return fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
	case strings.Contains(err.Error(), "no EC2 IMDS role found"): // the end of the SDK's chain
		return fmt.Errorf("found no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	case mayPass(err):
		return fmt.Errorf("%w: %w", adapters.ErrNotSent, err)
	}
	return err
}

func mayPass(err error) bool {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.HTTPStatusCode() == http.StatusTooManyRequests {
		return true
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	return unsent || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
