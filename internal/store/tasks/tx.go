package tasks

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
)

// HasTransactions tells whether [Driver.InTx] may be called.
func (d *Driver) HasTransactions() bool { return d.completer != nil }

// InTx returns a driver that sends inside an application's transaction.
func (d *Driver) InTx(tx adapters.Tx) adapters.Driver { return txDriver{d, tx} }

type txDriver struct {
	*Driver
	tx adapters.Tx
}

func (d txDriver) Send(ctx context.Context, messages []adapters.Message) []error {
	return d.send(ctx, messages, func(ctx context.Context, insertions []adapters.Insertion) []error {
		return d.table.(adapters.TxTable).InsertInTx(ctx, d.tx, insertions)
	})
}

// completer turns a job's children into rows before its table completes the task.
type completer struct {
	adapters.Completer
	driver *Driver
}

func (c completer) CompleteInTx(ctx context.Context, tx adapters.Tx, s adapters.Settle) error {
	grown, err := c.driver.WithGrowth(ctx, []adapters.Settle{s})
	if err != nil {
		return err
	}
	if grown[0].Verb != adapters.Done {
		return errors.New(grown[0].Error)
	}
	return c.Completer.CompleteInTx(ctx, tx, grown[0])
}
