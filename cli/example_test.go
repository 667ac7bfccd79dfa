package cli_test

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/cli"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
)

var Greet = slmq.Define[string]("greet")

func NewGreet() slmq.JobFunc[string] {
	return func(_ context.Context, name string) error {
		_, err := fmt.Println("Hello,", name)
		return err
	}
}

func ExampleMain() {
	cli.Main(
		slmqfx.Module,
		slmqfx.Adapter(sqlite.Adapter{}),
		slmqfx.Job(Greet, NewGreet),
	)
}
