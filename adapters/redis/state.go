package redis

import (
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// state is all of a task that changes. lua/state.lua has the same format.
type state struct {
	place           place
	mark            mark
	awaited, member bool
	noJob, grouped  bool
	superseded      bool
	key             keyUse // only scripts act on it
	priority        int32
	size            int // in KiB, rounded up
	waits           int
	due, at         int64 // Unix microseconds on the server's clock
	delay           time.Duration
	progress        float64
	token           string
	tally           adapters.Tally

	profile, error, result string
	counters, links        string // packed
}

// place is where a task is kept.
type place byte

const (
	dormant place = iota + 1
	blocked
	inGroup
	delayed
	listed
	sorted
	held
	keyed
	running
	forwarded
	buried
	ran // or any later one
)

// mark tells how a task last left a holder that did not settle it.
type mark byte

const (
	recovered mark = iota + 1
	cancelled
)

// keyUse tells whether a task has a unique key without a period.
type keyUse byte

const (
	hasKey keyUse = iota + 1
	holdsKey
)

// What a state says of its task's group, and of its debounce text; see lua/place.lua.
const (
	firstInGroup = 1
	outsideGroup = 3
	replaceable  = 1
	superseded   = 3
)

// joinsGroup tells whether a row takes a place in a group when it is queued.
func joinsGroup(r *adapters.Row) bool { return r.GroupKey != "" && !r.NoJob }

// isDebounced tells whether a row may replace another, or be replaced.
func isDebounced(r *adapters.Row) bool {
	return r.Debounce != "" && joinsGroup(r) && r.State == adapters.StateReady && r.Unique == ""
}

const (
	tokenSize = 8
	noToken   = "\x00\x00\x00\x00\x00\x00\x00\x00"
)

var errDamaged = errors.New("the task's state in Redis is damaged")

// rank turns a priority into a number that is lowest for the highest.
func rank(priority int32) uint32 { return uint32(math.MaxInt32 - int64(priority)) }

func appendTally(w packed.Writer, t adapters.Tally) packed.Writer {
	return w.Count(t.Attempts).Count(t.Lost).Float(float64(t.Unknown)).Float(float64(t.Retrying))
}

func readTally(r *packed.Reader) adapters.Tally {
	return adapters.Tally{Attempts: r.Count(), Lost: r.Count(), Unknown: time.Duration(r.Float()), Retrying: time.Duration(r.Float())}
}

// appendState appends the state of a new row without its page. The script finds the
// place of one that is given as listed, or as having run.
func appendState(w packed.Writer, r *adapters.Row, size int) packed.Writer {
	at := listed
	switch r.State {
	case adapters.StateDormant:
		at = dormant
	case adapters.StateForwarded:
		at = forwarded
	case adapters.StateBuried:
		at = buried
	case adapters.StateRan:
		at = ran
	}
	if joinsGroup(r) {
		return appendPlacedState(w, r, size, at, outsideGroup, r.Delay)
	}
	return appendPlacedState(w, r, size, at, 0, r.Delay)
}

// appendDelayedState is appendState for the first row of a group whose delay has begun. It lacks the due time.
func appendDelayedState(w packed.Writer, r *adapters.Row, size int) packed.Writer {
	return appendPlacedState(w, r, size, delayed, firstInGroup, 0)
}

func appendPlacedState(w packed.Writer, r *adapters.Row, size int, at place, group byte, delay time.Duration) packed.Writer {
	progress := r.Progress
	if at == ran {
		progress = 1
	}
	w = append(w, byte(at), 0).Flag(r.Awaited).Flag(r.Member)
	w = append(w, byte(keyUseOf(r))).Uint(rank(r.Priority)).Count(size).Count(r.Waits)
	w = w.Float(microsOf(r.DueAt)).Float(microsOf(r.EndedAt)).Duration(delay).Float(progress)
	w = appendTally(append(w, noToken...), r.Tally).Flag(r.NoJob)
	var debounce byte
	if isDebounced(r) {
		debounce = replaceable
	}
	w = append(w, group, debounce).Text(r.Profile).Text("").Text(r.Error).Text(string(r.Result))
	return appendLinks(appendCounters(w, r.Counters, r.Cause), r.Links)
}

func keyUseOf(r *adapters.Row) keyUse {
	switch {
	case !r.KeepsKey():
		return 0
	case r.HasEnded():
		return hasKey
	}
	return holdsKey
}

func microsOf(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro())
}

func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// appendLinks names each queue as its keys do.
func appendLinks(w packed.Writer, links []adapters.Link) packed.Writer {
	return w.Nest(func(w packed.Writer) packed.Writer {
		for _, link := range links {
			link.Queue = escape(link.Queue)
			w = w.Links([]adapters.Link{link})
		}
		return w
	})
}

func appendCounters(w packed.Writer, c adapters.Counters, cause adapters.Cause) packed.Writer {
	return w.Nest(func(w packed.Writer) packed.Writer { return w.Counters(c, cause) })
}

// escape keeps braces in a queue's name from ending the hash tag.
func escape(queue string) string { return url.PathEscape(queue) }

func unescape(name string) string {
	queue, _ := url.PathUnescape(name) // escape wrote it
	return queue
}

func decodeState(data string) (state, error) {
	r := packed.Reader{Rest: data}
	r.Uint() // the page
	s := state{
		place: place(r.Byte()), mark: mark(r.Byte()), awaited: r.Flag(), member: r.Flag(), key: keyUse(r.Byte()),
		priority: int32(math.MaxInt32 - int64(r.Uint())), size: r.Count(), waits: r.Count(),
		due: int64(r.Float()), at: int64(r.Float()), delay: r.Duration(), progress: r.Float(), token: r.Take(tokenSize),
		tally: readTally(&r), noJob: r.Flag(),
	}
	s.grouped = r.Byte() != 0
	s.superseded = r.Byte() == superseded
	s.profile = r.Text()
	r.Text() // the lane
	s.error, s.result, s.counters, s.links = r.Text(), r.Text(), r.Text(), r.Text()
	if r.Short {
		return state{}, errDamaged
	}
	return s, nil
}

// isPlain tells whether a task that is claimed in this state is worth trying lua/exchange_short.lua for, which checks again.
func (s *state) isPlain() bool {
	return s.place == listed && s.links == "" && s.counters == "" && s.key == 0 && !s.grouped && !s.member && !s.awaited
}

// body is what only a debounced push changes of a task.
type body struct {
	pushed   int64
	unique   string
	envelope string // with the payload, unless that is large
}

// largeSize is the size from which a payload is kept apart, so that only a claim reads it.
const largeSize = 1 << 10

// appendBody appends a row's body without its number and its push time. It returns the
// row's size in KiB, and tells whether it has left the payload out.
func appendBody(w packed.Writer, r *adapters.Row) (_ packed.Writer, size int, large bool) {
	var unique string
	if keyUseOf(r) != 0 {
		unique = r.Unique
	}
	if unique != "" || r.GroupKey != "" {
		w = w.Nest(func(w packed.Writer) packed.Writer { return w.Text(unique).Text(r.GroupKey).Text(r.Debounce) })
	} else {
		w = w.Text("")
	}
	w = w.Text(r.Job).Text(r.Key)
	m, start := r.Message, len(w)
	m.ID, m.Payload, m.Delay, m.Priority, m.Profile, m.Awaited, m.Tally, m.Error = "", nil, 0, 0, "", false, adapters.Tally{}, ""
	w = envelope.Append(w, &m)
	bytes := len(w) - start + len(r.Payload)
	if large = bytes >= largeSize; !large {
		w = append(w, r.Payload...)
	}
	return w, (bytes+len(r.Result))>>10 + 1, large && len(r.Payload) > 0
}

func decodeBody(data string) body {
	r := packed.Reader{Rest: data}
	r.Float() // the number
	b := body{pushed: int64(r.Float())}
	if keys := (packed.Reader{Rest: r.Text()}); keys.Rest != "" {
		b.unique = keys.Text()
	}
	r.Text() // the job
	r.Text() // the key
	b.envelope = r.Rest
	return b
}

// message puts a task together. A body that cannot be decoded becomes the payload.
func (s *state) message(id string, b body, largePayload string) (adapters.Message, error) {
	m, err := envelope.Format{}.Decode(bytesOf(b.envelope))
	switch {
	case err != nil:
		m.Payload = []byte(b.envelope + largePayload)
	case largePayload != "":
		m.Payload = bytesOf(largePayload)
	}
	m.ID, m.Priority, m.Profile, m.Awaited, m.Tally, m.Error = id, s.priority, s.profile, s.awaited, s.tally, s.error
	return m, err
}

// dueTime is zero for a task that waits for others and has none yet.
func (s *state) dueTime(b body) int64 {
	if s.due == 0 && s.waits == 0 {
		return b.pushed
	}
	return s.due
}

func (s *state) public(now int64) adapters.State {
	switch s.place {
	case dormant:
		return adapters.StateDormant
	case blocked:
		return adapters.StateBlocked
	case inGroup:
		return adapters.StateInGroup
	case delayed:
		if s.due > now {
			return adapters.StateDelayed
		}
		return adapters.StateReady
	case listed, sorted, held, keyed:
		return adapters.StateReady
	case running:
		return adapters.StateLeased
	case forwarded:
		return adapters.StateForwarded
	case buried:
		return adapters.StateBuried
	default:
		return adapters.StateRan
	}
}

// stored is a task as a script returns it.
type stored struct{ id, state, body, payload, failures string }

// row leaves the payload out unless the row is to be whole, or its body cannot be decoded.
func (t stored) row(queue string, now int64, whole bool) (adapters.Row, error) {
	s, err := decodeState(t.state)
	if err != nil {
		return adapters.Row{}, err
	}
	b := decodeBody(t.body)
	row := adapters.Row{
		Queue: queue, State: s.public(now), Waits: s.waits, Links: packed.ReadLinks(s.links), Member: s.member, Unique: b.unique,
		NoJob: s.noJob, Progress: s.progress, PushedAt: timeOf(b.pushed), DueAt: timeOf(s.dueTime(b)), Superseded: s.superseded,
	}
	for i := range row.Links {
		row.Links[i].Queue = unescape(row.Links[i].Queue)
	}
	row.Counters, row.Cause = packed.ReadCounters(s.counters)
	row.Cause.Error = strings.ToValidUTF8(row.Cause.Error, "") // the script cuts it anywhere
	if row.Message, err = s.message(t.id, b, t.payload); err == nil && !whole {
		row.Payload = nil
	}
	if s.result != "" {
		row.Result = []byte(s.result)
	}
	if s.place == buried || s.place >= ran && slices.Contains([]adapters.Status{adapters.Finished, adapters.Failed}, row.Status()) {
		row.EndedAt = timeOf(s.at)
	}
	for r := (packed.Reader{Rest: t.failures}); r.Rest != ""; {
		row.Failures = append(row.Failures, adapters.Failure{Attempt: r.Count(), At: timeOf(int64(r.Float())), Error: r.Text()})
	}
	return row, nil
}

func appendFailures(w packed.Writer, failures []adapters.Failure) packed.Writer {
	for _, f := range failures {
		w = w.Count(f.Attempt).Float(microsOf(f.At)).Text(f.Error)
	}
	return w
}
