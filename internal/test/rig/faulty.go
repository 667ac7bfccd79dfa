package rig

import (
	"context"
	"sync/atomic"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/examples/memory"
)

// Faulty is the adapter of an in-memory broker whose calls can be made to fail.
type Faulty struct {
	memory.Server
	Calls atomic.Int64

	// AfterClaim, if set, runs between a claim that took tasks and its reply.
	AfterClaim func()

	// Exchanged, if set, sees each exchange that has worked, and may change its reply.
	Exchanged func([]adapters.Settle, adapters.Claim, *adapters.Reply)

	fault atomic.Pointer[error]
}

// Fail makes every call fail with err from now on, or work again if it is nil.
// With context.DeadlineExceeded, calls hang until their deadline.
func (f *Faulty) Fail(err error) { f.fault.Store(&err) }

// Schemes implements [adapters.Adapter].
func (*Faulty) Schemes() []string { return []string{"memory"} }

// Connect implements [adapters.Adapter].
func (f *Faulty) Connect(string, adapters.ConnectOptions) (adapters.Broker, error) { return f, nil }

// Open implements [adapters.Broker].
func (f *Faulty) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	driver, err := f.Server.Open(spec)
	return &faultyDriver{driver, adapters.Inspect(driver), f}, err
}

func (f *Faulty) call(ctx context.Context) error {
	f.Calls.Add(1)
	fault := f.fault.Load()
	if fault == nil {
		return nil
	}
	if *fault == context.DeadlineExceeded { //nolint:errorlint // this very value asks for a hang
		<-ctx.Done()
		return adapters.ErrUnreachable
	}
	return *fault
}

type faultyDriver struct {
	adapters.Driver
	adapters.Inspector
	broker *Faulty
}

func (d *faultyDriver) Check(ctx context.Context) (adapters.Report, error) {
	return adapters.Report{}, d.broker.call(ctx)
}

func (d *faultyDriver) Send(ctx context.Context, messages []adapters.Message) []error {
	if err := d.broker.call(ctx); err != nil {
		return batch.Fail(len(messages), err)
	}
	return d.Driver.Send(ctx, messages)
}

func (d *faultyDriver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if err := d.broker.call(ctx); err != nil {
		return adapters.Reply{}, err
	}
	reply, err := d.Driver.Exchange(ctx, settles, claim)
	if len(reply.Deliveries) > 0 && d.broker.AfterClaim != nil {
		d.broker.AfterClaim()
	}
	if err == nil && d.broker.Exchanged != nil {
		d.broker.Exchanged(settles, claim, &reply)
	}
	return reply, err
}
