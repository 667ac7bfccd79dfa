package migrate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// The partitions of version 1 that version 2 does not have.
const (
	treePrefix   = "task/"   // and a root's id; it has the tree's nodes, and their large payloads
	uniquePrefix = "unique/" // and a queue, a slash and a key
	pausePrefix  = "queue/"  // and a queue
	limitsPart   = "limits"
)

// Prefixes returns how the names of those partitions start. The records of all
// others, such as schedules and live workers, are as they were.
func Prefixes() []string { return []string{treePrefix, uniquePrefix, pausePrefix, limitsPart} }

func nodeKey(root string, number int) adapters.Key {
	return adapters.Key{Part: treePrefix + url.PathEscape(root), Name: strconv.Itoa(number)}
}

func payloadKey(root string, number int) adapters.Key {
	key := nodeKey(root, number)
	key.Name = "payload/" + key.Name
	return key
}

// rootOf returns the id of the root of a task's tree.
func rootOf(m *adapters.Message) string {
	root, _ := splitID(m)
	return root
}

// splitID returns the id of a task's root, and its number there. Another producer's id may have a dot too.
func splitID(m *adapters.Message) (root string, number int) {
	dot := strings.LastIndexByte(m.ID, '.')
	number, _ = strconv.Atoi(m.ID[dot+1:])
	if m.Tracked && dot > 0 && number > 0 && strconv.Itoa(number) == m.ID[dot+1:] {
		return m.ID[:dot], number
	}
	return m.ID, 0
}

// state is where a task itself stood. Two more need no case of their own, since such a task has no
// message: "held" waited for its parent, and "parked" was taken out of the broker by a limit.
type state string

const (
	dormant state = "dormant" // a follow-up that was not called for
	queued  state = "queued"  // at the broker, or about to be sent there
	running state = "running"
	ran     state = "ran"
	failed  state = "failed" // buried, cancelled, or deleted while unfinished
)

// node is the record of one task. Its JSON has these names. Times are Unix milliseconds.
type node struct {
	Queue     string // as the application names it
	State     state
	Kept      bool // the store has the whole message
	Apart     int  // the size of a payload that has a record of its own
	Stopped   bool // the broker's copy is buried or gone
	Cancelled bool
	Deleted   bool

	Holder                             uint64 // zero if a plain task was never leased
	LeaseEnd, PushedAt, DueAt, EndedAt int64
	Result                             []byte
	Failures                           []adapters.Failure

	Depth                int
	Children             []span
	OnFinished, OnFailed int // their numbers
	Unfinished, Broken   int // counts of children

	Ledger ledger // on a root

	number  int
	message adapters.Message
	expires time.Time
	unsent  bool // it is queued, but may not have reached its broker
}

// span is the numbers from From up to, but without, To.
type span struct{ From, To int }

// ledger is what a root knows of its whole tree.
type ledger struct {
	Last     int // the highest number in use
	Debts    []debt
	Awaited  bool
	Expiring bool // its records were being deleted

	Unique struct {
		Key    string
		Period time.Duration
	}
	Tentative bool // its push stopped before it knew whether it had the key
	Withdrawn bool // its push failed
}

// debt is work on some nodes that a committed change had left to do.
type debt struct {
	Duty string // send, replace, retry, cancel or delete
	Rest []span
}

// keyHolder is the record of a unique key.
type keyHolder struct {
	ID       string
	Periodic bool // the record expires with the period
}

func (n *node) hasFailed() bool   { return n.State == failed || n.Broken > 0 }
func (n *node) hasFinished() bool { return n.State == ran && n.Unfinished == 0 && n.Broken == 0 }

// decode reads a record's first line, and returns what follows it.
func decode[T node | keyHolder](record []byte, value *T) (rest []byte, err error) {
	line, rest, _ := bytes.Cut(record, []byte("\n"))
	data, ok := bytes.CutPrefix(line, []byte("1 "))
	if !ok {
		return nil, errors.New("it is not of version 1")
	}
	return rest, json.Unmarshal(data, value)
}

// decodeNode returns nil for a missing record, and for a damaged one, which version 1
// could not read either.
func (c *copier) decodeNode(key adapters.Key, record Record) *node {
	if len(record.Value) == 0 {
		return nil
	}
	n := &node{expires: record.Expires}
	n.number, _ = strconv.Atoi(key.Name) // the caller wrote it
	body, err := decode(record.Value, n)
	if err == nil {
		n.message, err = envelope.Format{}.Decode(body)
	}
	if err != nil {
		c.skip(key, err)
		return nil
	}
	return n
}

func (c *copier) skip(key adapters.Key, reason error) {
	c.warn(fmt.Sprintf("the migration leaves out the damaged record %q of %q: %v", key.Name, key.Part, reason))
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// Recover gives a row that was running the fate of a dead worker's task: it is due when its lease ends.
func Recover(row *adapters.Row, leaseEnd time.Time) {
	row.State, row.DueAt, row.Progress = adapters.StateReady, leaseEnd, 0
	row.Tally.Lost++
}

// SetBody gives a row what its queue kept of it as an envelope, beside the fields that
// the row has already. A task that cannot be decoded is buried, as its next worker would have done.
func SetBody(row *adapters.Row, lane string, body []byte) {
	m, err := envelope.Format{}.Decode(body)
	if err != nil {
		m = adapters.Message{Payload: body}
		m.Job, m.Key, _ = strings.Cut(lane, "\n")
	}
	m.ID, m.Priority, m.Profile, m.Awaited, m.Tally, m.Error = row.ID, row.Priority, row.Profile, row.Awaited, row.Tally, row.Error
	row.Message = m
	if err != nil && row.State == adapters.StateReady {
		row.State, row.Error = adapters.StateBuried, err.Error()
	}
}
