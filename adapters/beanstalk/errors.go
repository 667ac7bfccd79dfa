package beanstalk

import (
	"errors"
	"fmt"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
)

// isServerTrouble tells whether a reply says that the server is short of memory or
// cannot write its binlog. After a put that merely did not fit, it can go on.
func (a answer) isServerTrouble() bool {
	return errors.Is(a.err, client.ErrInternal) || errors.Is(a.err, client.ErrOOM) && !a.put
}

// buriedOnArrival returns the job of a put that the server had no memory to make
// ready, or zero. The client does not know that reply.
func buriedOnArrival(err error) (id uint64) {
	if err != nil {
		_, _ = fmt.Sscanf(err.Error(), "put: unknown response: BURIED %d", &id)
	}
	return id
}

// explain says who refused a command, and marks a refusal that may pass. A failure
// of the connection does both already.
func (c *conn) explain(err error) error {
	switch {
	case err == nil || c.failure != nil:
		return err
	case errors.Is(err, client.ErrDraining):
		return adapters.Unavailable(fmt.Errorf("beanstalkd at %s takes no tasks until it is restarted: %w", c.pool.address, err))
	case errors.Is(err, client.ErrOOM):
		return adapters.Unavailable(fmt.Errorf("beanstalkd at %s has no memory or no binlog space left: %w", c.pool.address, err))
	default:
		return fmt.Errorf("beanstalkd at %s refused to %w", c.pool.address, err)
	}
}

// unsent marks the failure of a step that changes nothing on the server.
func (c *conn) unsent(err error) error {
	if errors.Is(err, adapters.ErrUnreachable) {
		return c.pool.failed(adapters.ErrNotSent, c.cause)
	}
	return err
}
