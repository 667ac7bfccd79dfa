package encryption

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// keyLifetime is how long a data key seals, and how long a decrypted one is remembered. A key may seal
	// 2^32 values with random nonces, which no process does in that time.
	keyLifetime = 5 * time.Minute

	// failureLifetime keeps a backlog of tasks from calling a failing KMS once each.
	failureLifetime = time.Second

	fetchTimeout = 10 * time.Second
	maxCached    = 1024
)

// cache remembers data keys by their encrypted form.
type cache struct {
	// last is the entry that was last found done. Most tasks need the same key as the one before, and so take no lock.
	last atomic.Pointer[entry]

	mu      sync.Mutex
	entries map[string]*entry
}

// entry is one fetch, which all who need its key wait for.
type entry struct {
	encrypted []byte
	expires   time.Time // guarded by the cache's lock until done is closed
	done      chan struct{}
	key       *DataKey
	err       error
}

type fetcher func(ctx context.Context, encrypted []byte) (*DataKey, error)

// guarded keeps the panic of a KMS from ending the process, since no caller's recover reaches the cache's goroutine.
func (fetch fetcher) guarded(ctx context.Context, encrypted []byte) (key *DataKey, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: the KMS has panicked: %v", ErrNoKey, value)
		}
	}()
	return fetch(ctx, encrypted)
}

func (c *cache) get(ctx context.Context, encrypted []byte, fetch fetcher) (*DataKey, error) {
	if e := c.last.Load(); e != nil && bytes.Equal(e.encrypted, encrypted) && time.Until(e.expires) > 0 {
		return e.key, e.err
	}
	e := c.entry(encrypted, fetch)
	select {
	case <-e.done: // this needs no look at the context
		c.last.Store(e)
		return e.key, e.err
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	select {
	case <-e.done:
		return e.key, e.err
	case <-ctx.Done():
		return nil, adapters.Unavailable(fmt.Errorf("%w: the KMS has not answered: %w", ErrNoKey, ctx.Err()))
	}
}

// entry starts a fetch unless there is one that has not expired.
func (c *cache) entry(encrypted []byte, fetch fetcher) *entry {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[string(encrypted)]; e != nil && now.Before(e.expires) {
		return e
	}
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[string]*entry{}
	}
	e := &entry{encrypted: bytes.Clone(encrypted), expires: now.Add(fetchTimeout), done: make(chan struct{})}
	c.entries[string(encrypted)] = e
	go c.fill(e, fetch)
	return e
}

// fill has a context of its own, so that a caller who gives up fails none of the others.
func (c *cache) fill(e *entry, fetch fetcher) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	e.key, e.err = fetch.guarded(ctx, e.encrypted)
	lifetime := keyLifetime
	if e.err != nil {
		lifetime = failureLifetime
	}
	c.mu.Lock()
	e.expires = time.Now().Add(lifetime)
	c.mu.Unlock()
	close(e.done)
}
