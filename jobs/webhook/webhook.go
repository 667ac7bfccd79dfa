// Package webhook runs a job as an HTTP POST.
//
// The payload is the body, and Slmq-Task-* headers describe the task. A 2xx status
// is success. Any other is retried, after the Retry-After of the response if it
// has one, or buried if the response has "Slmq-Retry: never".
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
	"time"

	"github.com/slmq/go-slmq/jobs/internal/facts"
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

	url string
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
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, j.url, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "slmq")
	request.Header.Set("Content-Type", "application/octet-stream")
	if json.Valid(payload) {
		request.Header.Set("Content-Type", "application/json")
	}
	for _, fact := range facts.Of(ctx) {
		request.Header.Set("Slmq-Task-"+fact.Name, fact.Value)
	}

	response, err := j.Client.Do(request)
	if err != nil {
		// The client's own wrapper quotes the URL, whose path or query may be a secret.
		return fmt.Errorf("POST to %s: %w", request.URL.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	// The status is the outcome, whatever becomes of the body.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxQuoted))
	_, _ = io.CopyN(io.Discard, response.Body, maxDrained)
	return outcome(response, bytes.TrimSpace(body))
}

func outcome(response *http.Response, body []byte) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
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
