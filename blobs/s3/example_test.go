package s3_test

import (
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/blobs/s3"
	"github.com/slmq/go-slmq/slmqfx"
)

func ExamplePlugin() {
	_ = fx.Options(
		slmqfx.Module,
		slmqfx.Blobs(s3.Plugin{}),
	)
}
