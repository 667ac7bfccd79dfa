// Package webhook runs a job as an HTTP POST.
//
// The payload is the body, and Slmq-Task-* headers describe the task. A 2xx status
// is success. Any other is retried, after the Retry-After of the response if it
// has one, or buried if the response has "Slmq-Retry: never". With
// "Slmq-Result: body", the body of a success is the task's result.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/jobs/internal/protocol"
	"github.com/slmq/go-slmq/slmq"
)

const (
	maxQuoted  = 2 << 10 // of a failure's body, in its error
	maxDrained = 1 << 20 // of any body, so that its connection serves again

	// maxRetryAfter keeps one mistaken response from shelving a task for years.
	maxRetryAfter = 24 * time.Hour
)

// Job posts each task to one URL. It is a slmq.Job[slmq.RawPayload].
type Job struct {
	// Client sends the requests. The one that [New] sets follows no redirect.
	Client *http.Client

	// WholeTask makes the request's body the JSON object that a warm process gets, and reads the body of
	// a success, if there is one, as such a process's answer. No header then limits the metadata or the results.
	WholeTask bool

	// StartTimeout is how long the server may refuse connections, as it does while it starts, before
	// that uses an attempt. It is one minute by default, and begins anew after any request that is not refused.
	StartTimeout time.Duration

	url            string
	refusedSince   atomic.Pointer[time.Time] // nil unless the last request was refused
	warnOfOmission sync.Once
}

// New checks the URL. A user and password in it are sent as basic authentication,
// and appear in no error.
func New(address string) (*Job, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("an HTTP job needs a URL such as http://127.0.0.1:8080/jobs")
	}
	return &Job{url: address, Client: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: math.MaxInt32, // the worker's concurrency bounds them
			IdleConnTimeout:     90 * time.Second,
		},
	}}, nil
}

// Execute implements [slmq.Job].
func (j *Job) Execute(ctx context.Context, payload slmq.RawPayload) error {
	request, err := j.newRequest(ctx, payload)
	if err != nil {
		return err
	}
	response, err := j.Client.Do(request)
	if err != nil {
		// The client's own wrapper quotes the URL, whose path or query may be a secret.
		return j.excuseRefusal(ctx, fmt.Errorf("POST to %s: %w", request.URL.Host, errors.Unwrap(err)))
	}
	j.refusedSince.Store(nil)
	defer func() {
		_, _ = io.CopyN(io.Discard, response.Body, maxDrained)
		response.Body.Close()
	}()

	switch {
	case response.StatusCode/100 != 2:
		return failure(response)
	case j.WholeTask:
		return applyReply(ctx, response.Body)
	}
	return saveResult(ctx, response)
}

func (j *Job) newRequest(ctx context.Context, body []byte) (request *http.Request, err error) {
	header := http.Header{"User-Agent": {"slmq"}, "Content-Type": {"application/octet-stream"}}
	for _, fact := range protocol.Facts(ctx) {
		header.Set(headerPrefix+fact.Name, fact.Value)
	}
	if j.WholeTask {
		body, err = protocol.EncodeTask(ctx, body)
	} else {
		err = j.addJSONHeaders(ctx, header)
	}
	if err != nil {
		return nil, err
	}
	if json.Valid(body) {
		header.Set("Content-Type", "application/json")
	}
	request, err = http.NewRequestWithContext(ctx, http.MethodPost, j.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	return request, nil
}

// saveResult keeps the body only on request, since an endpoint that knows nothing of results may send any page.
func saveResult(ctx context.Context, response *http.Response) error {
	value := response.Header.Get("Slmq-Result")
	if value == "" {
		return nil
	}
	if !strings.EqualFold(value, "body") {
		return errors.New(`the header Slmq-Result can only be "body"; send the result as the body`)
	}
	result, err := io.ReadAll(io.LimitReader(response.Body, protocol.MaxResult+1))
	if err != nil {
		return fmt.Errorf("reading the result: %w", err)
	}
	return protocol.SetResult(ctx, result)
}

func applyReply(ctx context.Context, body io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(body, protocol.MaxReply+1))
	switch {
	case err != nil:
		return fmt.Errorf("reading the response: %w", err)
	case len(text) > protocol.MaxReply:
		return fmt.Errorf("bad response: %w", protocol.ErrTooLong)
	case len(bytes.TrimSpace(text)) == 0:
		return nil
	}
	reply, err := protocol.ParseReply(text)
	if err == nil {
		err = reply.CheckTask(ctx)
	}
	if err == nil && !reply.EndsTask() {
		err = errors.New(`it needs a "result" or an "error"`)
	}
	if err != nil {
		return fmt.Errorf("bad response: %w", err)
	}
	return reply.Apply(ctx)
}

func failure(response *http.Response) error {
	// The status is the outcome, whatever becomes of the body.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxQuoted))
	body = bytes.TrimSpace(body)
	err := errors.New("HTTP " + response.Status)
	if len(body) > 0 {
		err = fmt.Errorf("%w: %s", err, body)
	}
	if strings.EqualFold(response.Header.Get("Slmq-Retry"), "never") {
		return slmq.Bury(err)
	}
	if delay := retryAfter(response.Header); delay > 0 {
		return slmq.RetryAfter(delay, err)
	}
	return err
}

// retryAfter returns the wait that a response asks for, up to maxRetryAfter. Zero
// or less leaves the wait to the task's backoff.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	seconds, err := strconv.ParseUint(value, 10, 32)
	if err == nil || errors.Is(err, strconv.ErrRange) { // too large a number comes back as the largest
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	return min(time.Until(date), maxRetryAfter)
}
