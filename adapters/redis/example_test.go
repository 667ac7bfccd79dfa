package redis_test

import (
	"fmt"
	"log"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/redis"
)

func ExampleAdapter() {
	client := goredis.NewClient(&goredis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()
	adapter := redis.Adapter{Client: client}

	broker, err := adapter.Connect("redis:?prefix=jobs", adapters.ConnectOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	_, isStore := broker.(adapters.Store)
	fmt.Println(isStore)
	// Output: true
}
