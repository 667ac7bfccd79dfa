// Command slmq pushes, works and mends background jobs on any of slmq's brokers.
// It runs jobs as commands or HTTP requests; for jobs in Go, write a main like
// this one and add them.
package main

import (
	_ "time/tzdata" // schedules name zones, and small containers have none

	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/offline"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/blobs/s3"
	"github.com/slmq/go-slmq/cli"
	"github.com/slmq/go-slmq/formats/raw"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/slmqfx"
)

func main() {
	cli.Main(
		slmqfx.Module,
		slmqfx.Adapter(sqlite.Adapter{}),
		slmqfx.Adapter(postgres.Adapter{}),
		slmqfx.Adapter(redis.Adapter{}),
		slmqfx.Adapter(beanstalk.Adapter{}),
		slmqfx.Adapter(sqs.Adapter{}),
		slmqfx.Adapter(offline.Adapter{}),
		slmqfx.Blobs(s3.Plugin{}),
		slmqfx.Format(slmqueue.Plugin()),
		slmqfx.Format(raw.Plugin()),
	)
}
