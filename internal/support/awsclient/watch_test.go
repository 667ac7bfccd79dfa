package awsclient_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/slmq/go-slmq/internal/support/awsclient"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// slowWriter is a connection whose writer, once it has sent a JSON body, stays off the CPU until it is resumed.
type slowWriter struct {
	net.Conn
	resumed <-chan struct{}
}

func (c slowWriter) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if bytes.HasSuffix(data, []byte("}")) {
		<-c.resumed
	}
	return n, err
}

// noticedBody tells when it is read.
type noticedBody struct {
	io.ReadCloser
	notice func()
}

func (b noticedBody) Read(data []byte) (int, error) {
	b.notice()
	return b.ReadCloser.Read(data)
}

func TestAReplyThatOvertakesItsRequestsWriterIsNotLost(t *testing.T) {
	t.Parallel()
	resumed, written := make(chan struct{}), make(chan struct{})
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		_ = http.NewResponseController(w).Flush()
		<-written
		_, _ = io.WriteString(w, `{"Messages": []}`)
	}))
	defer server.Close()
	transport := &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return slowWriter{conn, resumed}, err
	}}
	defer transport.CloseIdleConnections()

	var first sync.Once
	var writeErr error
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
		first.Do(func() {
			writeErr = info.Err
			close(written)
		})
	}})
	resume := sync.OnceFunc(func() { close(resumed) })
	client := awssqs.New(awssqs.Options{
		Region: "eu-west-1", BaseEndpoint: &server.URL, Credentials: staticKeys,
		HTTPClient: new(awsclient.Watch).Around(clientFunc(func(request *http.Request) (*http.Response, error) {
			response, err := transport.RoundTrip(request)
			if err == nil {
				response.Body = noticedBody{response.Body, resume}
			}
			return response, err
		})),
	})
	_, err := client.ReceiveMessage(ctx, &awssqs.ReceiveMessageInput{QueueUrl: &server.URL})
	expect.NoError(t, err)
	expect.Equal(t, "receives", requests.Load(), 1)
	expect.NoError(t, writeErr)
}
