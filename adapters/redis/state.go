package redis

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/envelope"
)

// state is all of a task that changes, or that a script reads, followed by its body:
// an envelope with the rest. A body of 1 KiB or more is kept apart and written
// once. lua/state.lua has the same format.
type state struct {
	ended, pushed, due int64 // Unix microseconds on the server's clock

	place    place
	priority int32
	size     int // of the body, in whole KiB
	profile  string
	lane     string
	awaited  bool
	mark     mark
	token    string // of the lease that was last settled or cancelled
	tally    adapters.Tally
	error    string
	result   string
	body     string // of one that is kept apart, the header, which is all that a list needs
}

// place is where a task is kept. One that runs is still in the place of those
// that wait, and has a lease.
type place byte

const (
	waiting place = iota + 1
	pending
	finished
	failed
)

// mark tells how a task last left a holder that did not settle it.
type mark byte

const (
	recovered mark = iota + 1
	cancelled
)

const (
	tokenSize = 8
	noToken   = "\x00\x00\x00\x00\x00\x00\x00\x00"
)

var errDamaged = errors.New("the task's state in Redis is damaged")

// rank turns a priority into a number that is lowest for the highest.
func rank(priority int32) uint32 { return uint32(math.MaxInt32 - int64(priority)) }

// appendTo appends the state without its times.
func (s *state) appendTo(p packer) packer {
	p = append(p, byte(s.place)).uint(rank(s.priority)).count(s.size).text(s.profile).text(s.lane).flag(s.awaited)
	p = append(append(p, byte(s.mark)), s.token...)
	p = p.count(s.tally.Attempts).count(s.tally.Lost).float(float64(s.tally.Unknown))
	return append(p.text(s.error).text(s.result), s.body...)
}

func decodeState(data string) (state, error) {
	u := unpacker{data: data}
	s := state{
		ended: int64(u.float()), pushed: int64(u.float()), due: int64(u.float()),
		place: place(u.byte()), priority: int32(math.MaxInt32 - int64(u.uint())), size: int(u.uint()),
		profile: u.text(), lane: u.text(), awaited: u.byte() == 1, mark: mark(u.byte()), token: u.take(tokenSize),
		tally: adapters.Tally{Attempts: int(u.uint()), Lost: int(u.uint()), Unknown: time.Duration(u.float())},
		error: u.text(), result: u.text(),
	}
	s.body = u.data
	if u.short {
		return state{}, errDamaged
	}
	return s, nil
}

// split parts a message into its state and its body, which it appends to bodies.
func split(m adapters.Message, bodies []byte) (state, []byte) {
	s := state{
		place: waiting, priority: m.Priority, profile: m.Profile, lane: m.Lane(),
		awaited: m.Awaited, token: noToken, tally: m.Tally, error: m.Error,
	}
	if m.Delay > 0 {
		s.place = pending
	}
	m.ID, m.Delay, m.Priority, m.Profile, m.Awaited, m.Tally, m.Error = "", 0, 0, "", false, adapters.Tally{}, ""

	start := len(bodies)
	bodies = envelope.Append(bodies, &m)
	if s.size = (len(bodies) - start) >> 10; s.size > 0 {
		s.body = string(bodies[start : len(bodies)-len(m.Payload)])
	}
	return s, bodies
}

// message undoes [split], given the body if that was kept apart. A body that cannot
// be decoded becomes the payload.
func (s *state) message(id string, apart any) (adapters.Message, error) {
	body, found := apart.(string)
	if !found {
		body = s.body
	}
	raw := []byte(body)
	m, err := envelope.Format{}.Decode(raw)
	if err != nil {
		m.Payload = raw
	}
	m.ID, m.Priority, m.Profile, m.Awaited, m.Tally, m.Error = id, s.priority, s.profile, s.awaited, s.tally, s.error
	return m, err
}

// packer appends values as Lua's struct library reads them, big-endian.
type packer []byte

func (p packer) uint(n uint32) packer   { return binary.BigEndian.AppendUint32(p, n) }
func (p packer) count(n int) packer     { return p.uint(uint32(n)) }
func (p packer) text(s string) packer   { return append(p.count(len(s)), s...) }
func (p packer) float(f float64) packer { return binary.BigEndian.AppendUint64(p, math.Float64bits(f)) }

func (p packer) span(d time.Duration) packer { return p.float(float64(micros(d))) }

func (p packer) flag(set bool) packer {
	if set {
		return append(p, 1)
	}
	return append(p, 0)
}

func micros(d time.Duration) int64 { return roundUp(d, time.Microsecond) }

// roundUp counts the units in d, so that no wait is cut short.
func roundUp(d, unit time.Duration) int64 {
	if d <= 0 {
		return int64(d / unit)
	}
	return int64((d-1)/unit) + 1
}

// unpacker reads what a packer wrote, and zeros once the data runs short.
type unpacker struct {
	data  string
	short bool
}

func (u *unpacker) take(n uint32) (taken string) {
	if uint64(n) > uint64(len(u.data)) {
		u.data, u.short = "", true
		return ""
	}
	taken, u.data = u.data[:n], u.data[n:]
	return taken
}

func (u *unpacker) bits(size uint32) (n uint64) {
	for _, b := range []byte(u.take(size)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (u *unpacker) byte() byte     { return byte(u.bits(1)) }
func (u *unpacker) uint() uint32   { return uint32(u.bits(4)) }
func (u *unpacker) float() float64 { return math.Float64frombits(u.bits(8)) }
func (u *unpacker) text() string   { return u.take(u.uint()) }
