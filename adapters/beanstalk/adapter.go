// Package beanstalk is the adapter for beanstalkd, at URLs such as
// beanstalk://queue.example.com:11300 or, for a Unix socket, beanstalk:///run/beanstalkd.sock.
//
// A queue is the tube of its name, and each further profile is a tube
// "queue;profile". A stored job cannot change, so a retry is a copy that replaces
// it, and the error of a buried job is an index entry in the tube "queue;;buried".
package beanstalk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	defaultPort  = "11300"
	defaultLease = 30 * time.Second
)

// Adapter implements [adapters.Adapter]. The zero value is ready for use.
type Adapter struct {
	// Dial, if set, opens every connection, for instance through a TLS tunnel.
	// It gets the network "tcp" and the URL's host and port, or "unix" and a path.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{"beanstalk", "beanstalkd"} }

// Connect implements [adapters.Adapter]. An empty tube and a missing one are the
// same to beanstalkd, so every queue counts as existing.
func (a Adapter) Connect(url string, _ adapters.ConnectOptions) (adapters.Broker, error) {
	network, address, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("%w: write the URL as beanstalk://HOST:PORT or beanstalk:///PATH/TO/SOCKET", err)
	}
	if a.Dial == nil {
		a.Dial = new(net.Dialer).DialContext
	}
	return &broker{pool: newPool(network, address, a.Dial)}, nil
}

// parseURL returns the server's address. Its errors quote nothing of the URL,
// which may hold a password.
func parseURL(text string) (network, address string, err error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || !slices.Contains(Adapter{}.Schemes(), u.Scheme) || u.Hostname() == "" && !namesSocket(u):
		return "", "", errors.New("malformed beanstalkd URL")
	case u.User != nil:
		return "", "", errors.New("beanstalkd has no users or passwords")
	case u.Host != "" && strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return "", "", errors.New("a beanstalkd URL has no path or options, and the tube has the queue's name")
	case namesSocket(u):
		return "unix", u.Path, nil
	}
	port := cmp.Or(u.Port(), defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", "", errors.New("the port of a beanstalkd URL is from 1 to 65535")
	}
	return "tcp", net.JoinHostPort(u.Hostname(), port), nil
}

// namesSocket tells a socket's path from a host with a slash too many.
func namesSocket(u *url.URL) bool {
	path := strings.Trim(u.Path, "/")
	return u.Host == "" && strings.ContainsAny(path, "/.") && !strings.Contains(path, ":")
}

type broker struct {
	pool *pool
}

func (b *broker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	name, err := newQueueName(spec.Name)
	if err != nil {
		return nil, err
	}
	return &driver{
		pool:    b.pool,
		name:    name,
		format:  spec.Format,
		ttr:     wholeSeconds(cmp.Or(spec.Lease, defaultLease)),
		holders: holders{pool: b.pool},
	}, nil
}

func (b *broker) Close() error {
	b.pool.close()
	return nil
}

// Queues implements [adapters.Catalog].
func (b *broker) Queues(ctx context.Context) ([]string, error) {
	var queues []string
	err := b.pool.with(ctx, func(c *conn) error {
		var unused bool
		c.ask(statsTube(defaultTube), func(a answer) { unused = a.stats.jobs() == 0 })
		listed := c.call(ctx, listTubes)
		for _, tube := range listed.tubes {
			queue, _, _ := strings.Cut(tube, separator)
			if queue != "" && (tube != defaultTube || !unused) {
				queues = append(queues, queue)
			}
		}
		return listed.err
	})
	slices.Sort(queues)
	return slices.Compact(queues), err
}
