package sqs_test

import (
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/slmqfx"
)

func ExampleAdapter() {
	_ = fx.Options(
		slmqfx.Module,
		slmqfx.Adapter(sqs.Adapter{}),
	)
}

func ExampleAdapter_ownClient() {
	_ = fx.Options(
		slmqfx.Module,
		slmqfx.Adapter(func(client *awssqs.Client) sqs.Adapter { return sqs.Adapter{Client: client} }),
	)
}
