package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
)

var errUnknownPrimary = errors.New(`the sentinels know no primary by the name in the option "sentinel"`)

// sentinels is the primary that some sentinels name. It stands in for the
// failover client of go-redis, which reports every step on standard error.
type sentinels struct {
	config
	monitors []*goredis.Client
	stop     context.CancelFunc
	watching sync.WaitGroup

	mu      sync.Mutex
	primary *goredis.Client
	asked   time.Time // for its address
	doubted bool      // ask again before using the primary
	closed  bool
}

func newSentinels(c config) *sentinels {
	ctx, stop := context.WithCancel(context.Background())
	s := &sentinels{config: c, stop: stop}
	for _, addr := range c.addrs {
		monitor := c.newClient(addr, c.sentinelLogin, 0)
		s.monitors = append(s.monitors, monitor)
		// For some seconds a deposed primary still accepts writes, which are then
		// lost, so it is left as soon as any sentinel says so.
		s.watching.Go(func() { listen(ctx, direct{monitor}, "+switch-master", func(string) { s.doubt() }) })
	}
	return s
}

func (s *sentinels) doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubted = true
}

func (s *sentinels) failed(err error) {
	if errors.Is(err, adapters.ErrUnreachable) {
		s.doubt()
	}
}

func (s *sentinels) client(ctx context.Context) (goredis.UniversalClient, error) {
	s.mu.Lock()
	primary, doubted := s.primary, s.doubted
	s.doubted = false
	s.mu.Unlock()
	if primary != nil && !doubted {
		return primary, nil
	}

	asked := time.Now()
	addr, err := s.locate(ctx)
	switch {
	case err == nil:
		return s.adopt(addr, asked)
	case primary != nil:
		return primary, nil // it may well outlive its sentinels
	default:
		return nil, err
	}
}

// adopt makes an address the primary, unless a later question was answered first.
func (s *sentinels) adopt(addr string, asked time.Time) (goredis.UniversalClient, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, goredis.ErrClosed
	}
	if asked.Before(s.asked) {
		return s.primary, nil
	}
	s.asked = asked
	if s.primary == nil || s.primary.Options().Addr != addr {
		if s.primary != nil {
			_ = s.primary.Close() // the calls that this ends report their own errors
		}
		s.primary = s.newClient(addr, s.login, s.db)
	}
	return s.primary, nil
}

// locate asks every sentinel, and believes the one whose knowledge is newest.
// After the first answer the others get a moment, so one that hangs costs little.
func (s *sentinels) locate(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	answers := make(chan answer, len(s.monitors))
	for _, monitor := range s.monitors {
		go func() { answers <- s.ask(ctx, monitor) }()
	}

	best := answer{epoch: -1}
	var enough <-chan time.Time
	for range s.monitors {
		select {
		case a := <-answers:
			if a.err == nil && enough == nil {
				enough = time.After(100 * time.Millisecond)
			}
			if best.addr == "" || a.err == nil && a.epoch > best.epoch {
				best = a
			}
		case <-enough:
			return best.addr, nil
		}
	}
	return best.addr, best.err
}

type answer struct {
	addr  string
	epoch int64
	err   error
}

func (s *sentinels) ask(ctx context.Context, monitor *goredis.Client) answer {
	var primary struct {
		Epoch int64 `redis:"config-epoch"`
	}
	// In the middle of a failover only the second command has the new address.
	about := goredis.NewMapStringStringCmd(ctx, "sentinel", "master", s.sentinel)
	where := goredis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", s.sentinel)
	_ = monitor.Process(ctx, about) // Scan returns the error
	err := about.Scan(&primary)
	if err == nil {
		err = monitor.Process(ctx, where)
	}
	switch {
	case goredis.HasErrorPrefix(err, "No such master"):
		return answer{err: errUnknownPrimary}
	case err != nil:
		return answer{err: fmt.Errorf("ask a sentinel: %w", err)}
	}
	return answer{addr: net.JoinHostPort(where.Val()[0], where.Val()[1]), epoch: primary.Epoch}
}

func (s *sentinels) close() error {
	s.stop()
	s.watching.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	var errs []error
	for _, client := range append(s.monitors, s.primary) {
		if client != nil {
			errs = append(errs, client.Close())
		}
	}
	return errors.Join(errs...)
}
