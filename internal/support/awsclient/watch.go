package awsclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/slmq/go-slmq/adapters"
)

// Watch stands between one call of the SDK and its HTTP client. The SDK reports
// only the last of a call's attempts, but any of them may have had its effect.
type Watch struct {
	client aws.HTTPClient
	sent   bool // a request was handed to the client
	effect bool // one may have had its effect
}

// Around returns the client for the call to use.
func (w *Watch) Around(client aws.HTTPClient) aws.HTTPClient {
	w.client = client
	return w
}

// Do implements [aws.HTTPClient].
func (w *Watch) Do(request *http.Request) (*http.Response, error) {
	w.sent = true
	var asked, connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { asked.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	request = request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
	if request.Body != nil && request.Body != http.NoBody {
		// The SDK closes the body as soon as a reply begins, and its WriteTo fails from then on. If net/http has yet to
		// check for the body's end, that breaks the connection, and the SDK repeats a call that has had its effect.
		// So WriteTo is hidden: Read only reports the end.
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	response, err := w.client.Do(request)
	if err == nil {
		status := response.StatusCode
		w.effect = w.effect || status < 300 || status >= 500 && passingStatus(status)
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
	if err == nil {
		return nil
	}
	err = withRemedy(err, w.sent)
	switch {
	case w.effect:
		return fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
	case mayPass(err):
		return fmt.Errorf("%w: %w", adapters.ErrNotSent, err)
	}
	return err
}
