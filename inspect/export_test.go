package inspect

import "github.com/slmq/go-slmq/adapters"

// WrapBroker lets a test come between a queue and its broker.
func (q *Queue) WrapBroker(wrap func(adapters.Inspector) adapters.Inspector) {
	q.broker = wrap(q.broker)
}
