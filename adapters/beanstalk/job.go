package beanstalk

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/adapters/rewrite"
)

const (
	// normalPriority is what other clients use by default. The server runs the
	// lowest number first, so this is also the highest priority of a task.
	normalPriority = 1024

	maxDuration = math.MaxInt32 * time.Second
)

// place is what the server keeps of a job beside its body.
type place struct {
	tube     string
	priority uint32
	ttr      time.Duration
}

// job is a task as it is stored.
type job struct {
	id   uint64
	body []byte
	place
}

// wholeSeconds rounds up, where the client would round down.
func wholeSeconds(d time.Duration) time.Duration {
	return (min(max(d, 0), maxDuration) + time.Second - 1).Truncate(time.Second)
}

func (d *driver) placeFor(m *adapters.Message, ttr time.Duration) (place, error) {
	if m.Priority > normalPriority {
		return place{}, adapters.Unsupported("priority %d is too high for beanstalkd: use at most %d", m.Priority, normalPriority)
	}
	tube, err := d.name.tube(cmp.Or(m.Profile, adapters.DefaultProfile))
	return place{tube: tube, priority: uint32(normalPriority - int64(m.Priority)), ttr: ttr}, err
}

// decode reads a job's body. One without an ID is named after the server's run
// as well as the job, since job numbers start again and a done log must not
// take a new task for an old one.
func (d *driver) decode(c *conn, j *job) (adapters.Message, error) {
	m, err := envelope.Or(d.format).Decode(j.body)
	if err != nil {
		m = adapters.Message{Payload: j.body}
	}
	if m.ID == "" {
		m.ID = c.server.text("id") + "-" + strconv.FormatUint(j.id, 10)
	}
	m.Delay = 0
	return m, err
}

// locate takes a job's place from its stats, which overrule its body.
func (d *driver) locate(j *job, m *adapters.Message, s stats) {
	j.place = place{tube: s.text("tube"), priority: uint32(s.number("pri")), ttr: s.seconds("ttr")}
	m.Profile, _ = d.name.profile(j.tube)
	m.Priority = int32(max(normalPriority-int64(j.priority), math.MinInt32))
}

// writer makes the bodies of jobs with the given time to run.
func (d *driver) writer(c *conn, ttr time.Duration) rewrite.Writer {
	if d.format == nil {
		return c.writerOf(stamped{ttr: ttr})
	}
	return c.writerOf(d.format)
}

func (c *conn) writerOf(format adapters.Format) rewrite.Writer {
	return rewrite.Writer{Format: format, Limit: int(c.server.number("max-job-size"))}
}

// stamped is the envelope with the job's time to run as its first key. Such a
// header states the whole of a job's place, so the server need not be asked.
type stamped struct {
	envelope.Format
	ttr time.Duration
}

const stampKey = "ttr="

func (s stamped) Encode(m adapters.Message, text bool) ([]byte, error) {
	body, err := s.Format.Encode(m, text)
	stamp := strconv.AppendInt(append(make([]byte, 0, 16), stampKey...), int64(s.ttr/time.Second), 10)
	return slices.Insert(body, bytes.IndexByte(body, ' ')+1, append(stamp, '&')...), err
}

// stampOf returns the time to run that an envelope states, or zero.
func stampOf(body []byte) time.Duration {
	_, header, _ := bytes.Cut(body, []byte(" "))
	rest, ok := bytes.CutPrefix(header, []byte(stampKey))
	if !ok {
		return 0
	}
	digits, _, _ := bytes.Cut(rest, []byte("&"))
	seconds, err := strconv.ParseUint(string(digits), 10, 31)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}
