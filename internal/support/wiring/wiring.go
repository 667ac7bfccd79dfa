// Package wiring lets the command line and the test helpers adjust the queue
// manager of an fx application that they did not write.
package wiring

import (
	"reflect"

	"github.com/slmq/go-slmq/queuemanager"
)

// Host is supplied to fx by whoever runs the application. The zero value is an
// application that runs by itself.
type Host struct {
	// File is a configuration file that wins over the application's own value.
	File string

	// Adjust has the last word on the configuration and the options.
	Adjust func(config *queuemanager.Config, options *queuemanager.Options) error
}

// Prepare returns what the manager is to be made of, given what the application
// provided.
func (h Host) Prepare(config queuemanager.Config, options queuemanager.Options) (_ queuemanager.Config, _ queuemanager.Options, err error) {
	if h.File != "" || reflect.ValueOf(config).IsZero() {
		config, err = queuemanager.Load(h.File)
	}
	if err == nil && h.Adjust != nil {
		err = h.Adjust(&config, &options)
	}
	return config, options, err
}
