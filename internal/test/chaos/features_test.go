//go:build unix

package chaos

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// features is what a site offers. The workload and the operator use all of it, and nothing that it would refuse.
// The application adds encryption, offloading, the spool, limits and schedules to the site's configuration.
type features struct {
	Store      bool // it has trees, keys, groups and schedules, and an operator can reach any task
	FIFO       bool // it has groups, and no delays, debounce, limits or spool
	Priorities bool
	Emulated   bool // a call may take seconds on a busy machine

	// Transactions means that producers push in transactions of the site's bank. With Outbox they do so through
	// the configuration's outbox. Without, the bank is the broker, and jobs complete their tasks there too.
	Transactions, Outbox bool

	MaxPayload int // the broker refuses a payload of this size and a byte, which is then offloaded
}

// The features of the brokers. Those of beanstalkd and SQS are without a store.
var (
	databaseFeatures  = features{Store: true, Priorities: true, MaxPayload: adapters.MaxPayload}
	beanstalkFeatures = features{Priorities: true, MaxPayload: 64 << 10}
	sqsFeatures       = features{Emulated: true, MaxPayload: 1 << 20}
)

func (f features) lease() time.Duration {
	if f.Emulated {
		return 10 * time.Second
	}
	return usualLease
}

func (f features) withStore() features {
	f.Store = true
	return f
}

func (f features) withTransactions() features {
	f.Transactions = true
	return f
}
