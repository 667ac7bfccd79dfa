package inspect

import "github.com/slmq/go-slmq/adapters"

// Format returns the format of a queue's messages, or nil for a queue that this configuration does not have.
func (in *Inspector) Format(queue string) adapters.Format {
	backend, err := in.manager.Resolve(queue)
	if err != nil {
		return nil
	}
	return backend.Format
}
