package beanstalk

import (
	"errors"
	"strconv"
	"strings"
	"time"

	client "github.com/beanstalkd/go-beanstalk"
)

// command makes one call of the client. It has no other effect, since a
// connection runs it twice.
type command func(*client.Conn) answer

// answer is the server's reply. A command fills the fields that apply to it.
type answer struct {
	id    uint64
	body  []byte
	stats stats
	tubes []string
	err   error
	put   bool // the command was a put
}

// missing tells whether the job or tube is not there, or not ours to touch.
func (a answer) missing() bool { return errors.Is(a.err, client.ErrNotFound) }

// empty tells whether a reserve found no job.
func (a answer) empty() bool {
	return errors.Is(a.err, client.ErrTimeout) || errors.Is(a.err, client.ErrDeadline)
}

// inStep tells whether the reply was one that the protocol has for a sound
// command, so that the next reply belongs to the next command.
func (a answer) inStep() bool {
	return a.err == nil || a.missing() || a.empty() ||
		errors.Is(a.err, client.ErrDraining) || errors.Is(a.err, client.ErrJobTooBig) ||
		errors.Is(a.err, client.ErrOOM) || errors.Is(a.err, client.ErrBuried)
}

// stats describes a server, a tube or a job.
type stats map[string]string

// text removes the quotes that some versions of the server add.
func (s stats) text(key string) string { return strings.Trim(s[key], `"`) }

// number is zero for a key that is absent.
func (s stats) number(key string) int64 {
	n, _ := strconv.ParseInt(s[key], 10, 64)
	return n
}

func (s stats) seconds(key string) time.Duration {
	return time.Duration(s.number(key)) * time.Second
}

// jobs counts all that is in a tube.
func (s stats) jobs() int64 {
	return s.number("current-jobs-ready") + s.number("current-jobs-delayed") +
		s.number("current-jobs-reserved") + s.number("current-jobs-buried")
}

// waited is how long a job has been due, as far as the server's figures tell.
func (s stats) waited() time.Duration {
	if s.number("releases")+s.number("kicks") > 0 {
		return 0
	}
	return max(s.seconds("age")-s.seconds("delay"), 0)
}

func put(at place, body []byte, delay time.Duration) command {
	if body == nil {
		body = []byte{} // the client takes nil for a command without a body
	}
	return func(c *client.Conn) (a answer) {
		a.put = true
		a.id, a.err = client.NewTube(c, at.tube).Put(body, at.priority, wholeSeconds(delay), at.ttr)
		return a
	}
}

func reserve(tubes []string, timeout time.Duration) command {
	names := client.NewTubeSet(nil, tubes...).Name
	return func(c *client.Conn) (a answer) {
		a.id, a.body, a.err = (&client.TubeSet{Conn: c, Name: names}).Reserve(timeout)
		return a
	}
}

func touch(id uint64) command {
	return func(c *client.Conn) answer { return answer{err: c.Touch(id)} }
}

func remove(id uint64) command {
	return func(c *client.Conn) answer { return answer{err: c.Delete(id)} }
}

func release(j *job, delay time.Duration) command {
	return func(c *client.Conn) answer { return answer{err: c.Release(j.id, j.priority, wholeSeconds(delay))} }
}

func bury(j *job) command {
	return func(c *client.Conn) answer { return answer{err: c.Bury(j.id, j.priority)} }
}

func peek(id uint64) command {
	return func(c *client.Conn) (a answer) {
		a.body, a.err = c.Peek(id)
		return a
	}
}

// peeker is one of the client's methods that show the first job in some state.
type peeker func(*client.Tube) (uint64, []byte, error)

func peekFirst(tube string, first peeker) command {
	return func(c *client.Conn) (a answer) {
		a.id, a.body, a.err = first(client.NewTube(c, tube))
		return a
	}
}

func statsJob(id uint64) command {
	return func(c *client.Conn) (a answer) {
		a.stats, a.err = c.StatsJob(id)
		return a
	}
}

func statsTube(tube string) command {
	return func(c *client.Conn) (a answer) {
		a.stats, a.err = client.NewTube(c, tube).Stats()
		return a
	}
}

func statsServer(c *client.Conn) (a answer) {
	a.stats, a.err = c.Stats()
	return a
}

func listTubes(c *client.Conn) (a answer) {
	a.tubes, a.err = c.ListTubes()
	return a
}
