package systems

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"strconv"
	"time"

	"github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// beanstalkSystem is a bare loop with a connection for each goroutine. It has no
// attempts, lease renewal, events, bulk call or prefetch.
type beanstalkSystem struct {
	load.Spec
	counter *beanstalk.Conn
}

func openBeanstalk(spec load.Spec) (load.System, error) {
	conn, err := beanstalk.Dial("tcp", spec.Address)
	return beanstalkSystem{spec, conn}, err
}

func (s beanstalkSystem) Producer() (load.Push, error) {
	conn, err := beanstalk.Dial("tcp", s.Address)
	return func(_ context.Context, letters []load.Letter) error {
		payload, err := json.Marshal(letters[0])
		if err == nil {
			_, err = conn.Put(payload, 1024, 0, 30*time.Second)
		}
		return err
	}, err
}

// Start leaves the loops to end with the process: they hold nothing back.
func (s beanstalkSystem) Start(_ context.Context, job func(load.Letter) error) (func() error, error) {
	for range s.Concurrency {
		go func() {
			conn, err := beanstalk.Dial("tcp", s.Address)
			for err == nil {
				err = reserveAndRun(conn, job)
			}
			log.Fatal(err)
		}()
	}
	return func() error { return nil }, nil
}

func reserveAndRun(conn *beanstalk.Conn, job func(load.Letter) error) error {
	id, payload, err := conn.Reserve(time.Hour)
	if err != nil {
		return err
	}
	if err := decodeAndRun(payload, job); err != nil {
		return err
	}
	return conn.Delete(id)
}

func (s beanstalkSystem) Count(context.Context) (load.Counts, error) {
	stats, err := s.counter.Stats()
	if err != nil {
		return load.Counts{}, err
	}
	ready, err1 := strconv.Atoi(stats["current-jobs-ready"])
	reserved, err2 := strconv.Atoi(stats["current-jobs-reserved"])
	return load.Counts{Queued: ready, Running: reserved}, errors.Join(err1, err2)
}
