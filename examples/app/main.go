// App is an application with its own slmq command line, which knows its Go jobs.
//
//	go run ./examples/app push greetings greet '{"name":"Ann"}'
//	go run ./examples/app work greetings --until-empty
package main

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/cli"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
)

// Person is the job's payload.
type Person struct {
	Name string `json:"name"`
}

// Greet is the job's name and payload type.
var Greet = slmq.Define[Person]("greet", slmq.Attempts(5))

// NewGreet is an fx constructor: it may ask for any dependency.
func NewGreet() slmq.JobFunc[Person] {
	return func(_ context.Context, p Person) error {
		_, err := fmt.Println("Hello,", p.Name)
		return err
	}
}

func main() {
	cli.Main(fx.Options(
		slmqfx.Module,
		slmqfx.Adapter(sqlite.Adapter{}),
		slmqfx.Job(Greet, NewGreet),
	))
}
