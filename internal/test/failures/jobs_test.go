//go:build unix

package failures

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

var (
	obey     = slmq.Define[order]("obey")
	newer    = slmq.Define[order]("newer") // unknown to an app that is Old
	checksum = slmq.Define[[]byte]("checksum")
	echo     = slmq.Define[numbers]("echo")
	tick     = slmq.Define[struct{}]("tick")
)

// order tells a job how to behave.
type order struct {
	Label string

	// With one of these, the rest applies only in that process or in so many
	// attempts. Otherwise the job succeeds at once.
	In       string `json:",omitzero"`
	Attempts int    `json:",omitzero"`

	Sleep  time.Duration `json:",omitzero"`
	Gate   string        `json:",omitzero"` // wait until the site opens it
	Deaf   bool          `json:",omitzero"` // ignore the context
	Ending ending        `json:",omitzero"`

	Ballast string `json:",omitzero"`
}

func (o order) Validate() error {
	if o.Label == "" {
		return errors.New("an order needs a label")
	}
	return nil
}

// ending is how a job ends, if not in success.
type ending string

const (
	withError     ending = "error"
	withBadText   ending = "bad text"
	withHugeError ending = "huge error"
	withPanic     ending = "panic"
	withExit      ending = "exit"
)

// crashStatus is the exit status of a process that ends itself on purpose.
const crashStatus = 9

func (e ending) happen() error {
	switch e {
	case withError:
		return errors.New("it went wrong")
	case withBadText:
		return errors.New("bad \xff\xfe\x00 text")
	case withHugeError:
		return errors.New(strings.Repeat("é", 5_000_000))
	case withPanic:
		panic(42)
	case withExit:
		os.Exit(crashStatus)
	}
	return nil
}

// numbers holds what a careless trip through JSON would change.
type numbers struct {
	Ints     []int64
	Unsigned uint64
	List     []int
	Object   map[string]int
}

func (a *app) jobs() []slmq.Handler {
	jobs := []slmq.Handler{
		journaled(a, obey, label, a.obey),
		journaled(a, checksum, func(_ context.Context, data []byte) string { return sum(data) }, failOnce),
		journaled(a, echo, asJSON, func(context.Context, numbers) error { return withError.happen() }),
		journaled(a, tick, tickTime, buryEveryThirdTick),
	}
	if !a.Old {
		jobs = append(jobs, journaled(a, newer, label, a.obey))
	}
	return jobs
}

// journaled makes a job write its start and its end in the journal.
func journaled[P any](a *app, definition slmq.Definition[P], note func(context.Context, P) string, job slmq.JobFunc[P]) slmq.Handler {
	return slmq.Handle(definition, slmq.JobFunc[P](func(ctx context.Context, payload P) error {
		run := slmq.Current(ctx)
		e := entry{Event: started, ID: run.ID(), Queue: run.Queue().Name(), Attempt: run.Attempt(), Note: note(ctx, payload)}
		a.record(e)
		e.Event = failed
		defer func() { a.record(e) }()
		err := job(ctx, payload)
		if err == nil {
			e.Event = succeeded
		}
		return err
	}))
}

func label(_ context.Context, o order) string { return o.Label }

func (a *app) obey(ctx context.Context, o order) error {
	if o.In != "" && o.In != a.Name || o.Attempts != 0 && slmq.Current(ctx).Attempt() > o.Attempts {
		return nil
	}
	if o.Deaf {
		ctx = context.WithoutCancel(ctx)
	}
	backoff.Sleep(ctx, o.Sleep)
	for o.Gate != "" && !exists(gatePath(a.Dir, o.Gate)) && backoff.Sleep(ctx, 50*time.Millisecond) {
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return o.Ending.happen()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func failOnce(ctx context.Context, _ []byte) error {
	if slmq.Current(ctx).Attempt() == 1 {
		return withError.happen()
	}
	return nil
}

func asJSON(_ context.Context, n numbers) string {
	text, _ := json.Marshal(n) // numbers always encode
	return string(text)
}

const tickEvery = 3 * time.Second

// tickTime numbers the ticks of a schedule.
func tickTime(ctx context.Context, _ struct{}) string { return strconv.FormatInt(tickNumber(ctx), 10) }

func tickNumber(ctx context.Context) int64 {
	at, _ := schedules.Tick(ctx)
	return at.UnixNano() / int64(tickEvery)
}

func buryEveryThirdTick(ctx context.Context, _ struct{}) error {
	if tickNumber(ctx)%3 == 0 {
		return slmq.Bury(withError.happen())
	}
	return nil
}
