package serve

import (
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

// maxQueues bounds the names that clients can make up, since a manager keeps each queue that it opens.
const maxQueues = 10_000

// queue is an open queue.
type queue struct {
	slmq.Queue
	backend   *slmq.Backend
	inspected *inspect.Queue
	requests  *requestLog // nil without a store
}

type openQueues struct {
	byName sync.Map // to *queue

	opening sync.Mutex
	count   int
}

// queue opens a queue that is served.
func (a *api) queue(name string) (*queue, error) {
	if q, ok := a.queues.byName.Load(name); ok {
		return q.(*queue), nil
	}
	if err := a.checkServed(name); err != nil {
		return nil, err
	}
	a.queues.opening.Lock()
	defer a.queues.opening.Unlock()
	if q, ok := a.queues.byName.Load(name); ok {
		return q.(*queue), nil
	}
	if a.queues.count >= maxQueues && len(a.Queues)+len(a.manager.Config().Queues) == 0 {
		return nil, forbidden.errorf("clients have named %d queues, which is the limit; list those to serve", maxQueues)
	}
	inspected, err := inspect.New(a.manager).Queue(name)
	if err != nil {
		return nil, err
	}
	backend, _ := a.manager.Resolve(name) // it is open
	q := &queue{Queue: a.manager.Pusher().Queue(name), backend: backend, inspected: inspected}
	if backend.Store != nil {
		q.requests = newRequestLog(backend.Store, name, a.IdempotencyFor)
	}
	a.queues.byName.Store(name, q)
	a.queues.count++
	return q, nil
}

func (a *api) checkServed(name string) error {
	if !isName(name) {
		return invalid.errorf("%.200q cannot name a queue: write from 1 to 200 bytes of text", name)
	}
	if len(a.Queues) > 0 && !slices.Contains(a.Queues, name) {
		return notFound.wrap(parse.Unknown("queue", name, a.Queues))
	}
	if _, err := a.manager.Config().Queue(name); err != nil {
		return notFound.wrap(err)
	}
	return nil
}

func isName(text string) bool {
	return text != "" && len(text) <= 200 && isText(text)
}

func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
