package beanstalk_test

import (
	"testing"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestContract(t *testing.T) {
	t.Parallel()
	server := testserver.Beanstalkd(t)
	adaptertest.Run(t, adaptertest.Harness{
		Adapter: beanstalk.Adapter{},
		URL:     func(*testing.T) string { return "beanstalk://" + server.Addr },
		URLAt:   func(address string) string { return "beanstalk://" + address },
		WriteRaw: func(t *testing.T, _, queue string, body []byte) {
			c, err := client.Dial("tcp", server.Addr)
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			if _, err := client.NewTube(c, queue).Put(append([]byte{}, body...), 1024, 0, time.Minute); err != nil {
				t.Fatal(err)
			}
		},
		Shortfalls: adaptertest.Shortfalls{WholeSeconds: true, SilentHolder: true, MaxPriority: 1024},
	})
}
