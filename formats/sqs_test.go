package formats_test

import (
	"context"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/formats/raw"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

func TestRetriesAndBuriesOnSQS(t *testing.T) {
	t.Parallel()
	for _, queue := range []queuemanager.QueueConfig{{Format: "slmqueue"}, {Format: "raw", FormatOptions: "job: " + job}} {
		t.Run(queue.Format, func(t *testing.T) {
			t.Parallel()
			queue.URL = "sqs://eu-west-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr
			queue.Backoff, queue.Attempts = time.Millisecond, 2
			manager, err := queuemanager.New(queuemanager.Config{Defaults: queue}, queuemanager.Options{
				Adapters: []adapters.Adapter{sqs.Adapter{}},
				Formats:  []queuemanager.FormatPlugin{slmqueue.Plugin(), raw.Plugin()},
			})
			s := &site{T: t, Manager: manager}
			s.must(err)
			t.Cleanup(func() { s.must(manager.Close()) })

			_, err = s.Pusher().Queue("mail").Push(t.Context(), job, email{To: "ann"})
			s.must(err)
			ran := make(chan string, 100)
			s.work(handle(func(ctx context.Context, e email) error {
				ran <- slmq.Current(ctx).ID() + e.To + strconv.Itoa(slmq.Current(ctx).Attempt())
				return errors.New("no such mailbox")
			}))
			task := s.buried(2)
			if got, want := <-ran+<-ran, task.ID+"ann1"+task.ID+"ann2"; got != want {
				t.Errorf("got the runs %s, want %s", got, want)
			}
		})
	}
}
