// Package sqs is the adapter for Amazon SQS, with standard and FIFO queues.
//
// SQS cannot change a message. On a standard queue a retry or a hand-back is
// therefore a copy that carries the tally, and every receive but the first is a
// lost lease. On a FIFO queue a copy would lose its place, so the message is
// hidden instead, and every receive counts as an attempt. A buried task is a copy
// in the dead-letter queue.
package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/awsclient"
)

// The limits of SQS.
const (
	maxBatch      = 10
	maxBytes      = 1 << 20 // of a message, and of a batch
	maxAttributes = 10
	maxDelay      = 15 * time.Minute
	maxWait       = 20 * time.Second
	maxHidden     = 12 * time.Hour // in all, from the receive
	maxRetention  = 14 * 24 * time.Hour
)

// Adapter serves sqs://REGION?endpoint=URL&create=true&wait=5s, in which every
// part is optional. Credentials come from the SDK's chain.
type Adapter struct {
	// Client, if set, is used in place of one that is made from the URL.
	Client *awssqs.Client
}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{"sqs"} }

// Connect implements [adapters.Adapter].
func (a Adapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	s, err := parseSettings(url)
	if err != nil {
		return nil, fmt.Errorf("sqs: %w", err)
	}
	s.create = s.create && !options.MustExist

	b := &broker{settings: s, client: a.Client, warn: options.Warn, disconnect: func() {}}
	if a.Client == nil {
		cfg, disconnect, err := awsclient.Load(s.region, s.endpoint)
		if err != nil {
			return nil, fmt.Errorf("sqs: %w", err)
		}
		b.client, b.disconnect = awssqs.NewFromConfig(cfg), disconnect
	} else if s.endpoint != "" {
		return nil, errors.New("sqs: the application's own client decides the endpoint: leave it out of the URL")
	}
	b.open, b.shut = context.WithCancel(context.Background())
	return b, nil
}

type settings struct {
	region, endpoint string
	create           bool
	wait             time.Duration
}

func parseSettings(url string) (settings, error) {
	if err := refuseSymfony(url); err != nil {
		return settings{}, err
	}
	u, options, err := awsclient.ParseURL(url, "endpoint", "create", "wait")
	if err != nil {
		return settings{}, err
	}
	if u.Opaque != "" || u.Path != "" && u.Path != "/" || u.Host != "" && !regionPattern.MatchString(u.Host) {
		return settings{}, errors.New(`the URL is like sqs://eu-west-1; a queue's own URL goes in its "name", and a server's in ?endpoint=`)
	}
	s := settings{region: u.Host, endpoint: options.Get("endpoint")}
	if s.create, err = strconv.ParseBool(cmp.Or(options.Get("create"), "false")); err != nil {
		return settings{}, errors.New("create is true or false")
	}
	s.wait, err = time.ParseDuration(cmp.Or(options.Get("wait"), "5s"))
	if err != nil || s.wait < time.Second || s.wait > maxWait || s.wait%time.Second != 0 {
		return settings{}, errors.New("wait is whole seconds from 1s to 20s")
	}
	return s, nil
}

type broker struct {
	settings
	client     *awssqs.Client
	warn       func(message string) // may be nil
	disconnect func()

	open context.Context // ends the calls under way when the broker closes
	shut context.CancelFunc

	passes sync.Map // from passKey to *pass
}

func (b *broker) Close() error {
	b.shut()
	b.disconnect()
	return nil
}

// seconds rounds up, so that nothing happens early.
func seconds(d time.Duration) int32 {
	return int32((max(d, 0) + time.Second - 1) / time.Second)
}
