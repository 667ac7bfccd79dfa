// Package awsclient holds what the SQS adapter and the S3 blob store share:
// loading the SDK's configuration, and telling what a failure means.
package awsclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
)

const (
	connectTimeout = 3 * time.Second
	idleConns      = 128 // the SDK's 10 would have a busy worker dial all the time
)

// ParseURL returns a URL and its options, which must be among the known ones.
func ParseURL(text string, known ...string) (*url.URL, url.Values, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, nil, errors.New("the URL is malformed") // the cause would repeat it
	}
	if u.User != nil {
		return nil, nil, errors.New("credentials do not go in the URL: they come from the AWS SDK's chain, such as AWS_ACCESS_KEY_ID")
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, errors.New("the URL's options are malformed")
	}
	for name := range options {
		if !slices.Contains(known, name) {
			return nil, nil, fmt.Errorf("unknown URL option %.40q: the options are %s", name, strings.Join(known, ", "))
		}
	}
	return u, options, nil
}

// IsHTTP tells whether text is an HTTP or HTTPS URL with no credentials in it.
func IsHTTP(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil
}

// Load reads the SDK's configuration, without using the network. The region and
// the endpoint may be empty. The function that it returns closes idle connections.
func Load(region, endpoint string) (aws.Config, func(), error) {
	if endpoint != "" && !IsHTTP(endpoint) {
		return aws.Config{}, nil, errors.New("the endpoint must be like http://localhost:4566, with no credentials")
	}
	builder := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = connectTimeout }).
		WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost, t.TLSHandshakeTimeout = idleConns, idleConns, connectTimeout
		})
	cfg, err := config.LoadDefaultConfig(context.Background(), config.WithRegion(region), config.WithBaseEndpoint(endpoint),
		config.WithHTTPClient(builder), config.WithRetryer(newRetryer), config.WithLogger(logging.Nop{}))
	if err != nil {
		return aws.Config{}, nil, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if cfg.Region == "" && cfg.BaseEndpoint != nil {
		cfg.Region = "us-east-1" // an emulator takes any, but a signature needs one
	}

	// The SDK's own client, to which it may have added a CA bundle, cannot close
	// its connections.
	if withBundle, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok {
		builder = withBundle
	}
	client := &http.Client{
		Transport:     builder.GetTransport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	cfg.HTTPClient = client
	return cfg, client.CloseIdleConnections, nil
}

// newRetryer rides out a hiccup, and gives up quickly in an outage, so that a
// fallback can take the push.
func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.NewExponentialJitterBackoff(100 * time.Millisecond)
		o.Retryables = slices.Insert(o.Retryables, 0, retry.IsErrorRetryable(retry.IsErrorRetryableFunc(notAfterTimeout)))
	})
}

func notAfterTimeout(err error) aws.Ternary {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return aws.FalseTernary
	}
	return aws.UnknownTernary
}
