package tracking

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/envelope"
)

// formatVersion opens every record but a payload.
const formatVersion = "1"

// forever is longer than any record waits in an index.
const forever = 100 * 365 * 24 * time.Hour

// The layout of the store. A tree's partition holds its nodes, their large
// payloads, a reminder for each of its queues while it has debts, and vigils.

const treePrefix = "task/"

func treePart(root string) string           { return treePrefix + url.PathEscape(root) }
func keyPart(queue, key string) string      { return "unique/" + url.PathEscape(queue) + "/" + key }
func queuePart(queue string) string         { return "queue/" + queue }
func nodeName(number int) string            { return strconv.Itoa(number) }
func payloadName(number int) string         { return "payload/" + strconv.Itoa(number) }
func reminderName(queue string) string      { return "owed/" + queue }
func owedIndex(queue string) string         { return "owed/" + queue }
func vigilName(number int) string           { return "vigil/" + strconv.Itoa(number) }
func vigilIndex(queue string) string        { return "vigil/" + queue }
func expiryIndex(queue string) string       { return "ended/" + queue }
func brokerIndex(queue string) string       { return "sent/" + queue }
func shelfIndex(queue, shelf string) string { return "parked/" + url.PathEscape(queue) + "/" + shelf }

// ref says where a task's record is.
type ref struct {
	root   string // the id of its tree's root
	number int    // within the tree; the root has 0
	nearby []int  // other nodes that are worth reading at the same time
}

func (r ref) id() string {
	if r.number == 0 {
		return r.root
	}
	return r.root + "." + strconv.Itoa(r.number)
}

// parseID is the reverse of [ref.id].
func parseID(id string) ref {
	dot := strings.LastIndexByte(id, '.')
	number, err := strconv.Atoi(id[dot+1:])
	if r := (ref{root: id[:max(dot, 0)], number: number}); err == nil && dot > 0 && number > 0 && r.id() == id {
		return r
	}
	return ref{root: id}
}

// refsOf locates the records that an index returned. What is not a node stands
// for its root.
func refsOf(records []adapters.Record) []ref {
	refs := make([]ref, len(records))
	for i, record := range records {
		refs[i] = refOf(record.Key)
	}
	return refs
}

func refOf(key adapters.Key) (r ref) {
	r.root, _ = url.PathUnescape(strings.TrimPrefix(key.Part, treePrefix))
	r.number, _ = strconv.Atoi(key.Name)
	return r
}

// instant is a time on the store's clock, in milliseconds. Zero is never.
type instant int64

func instantOf(t time.Time) instant { return instant(t.UnixMilli()) }

// add rounds up, so that nothing happens early.
func (i instant) add(d time.Duration) instant {
	if d <= 0 {
		return i
	}
	return i + instant((d-1)/time.Millisecond) + 1
}

// until returns how long it is from i to a later instant, else zero.
func (i instant) until(later instant) time.Duration {
	return time.Duration(max(later-i, 0)) * time.Millisecond
}

func (i instant) time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(i))
}

// encode returns a record's first line: the version, and the value as JSON.
func encode(value any) []byte {
	line := bytes.NewBufferString(formatVersion + " ")
	_ = json.NewEncoder(line).Encode(value) // the records hold nothing that JSON lacks
	return line.Bytes()
}

// decode reads a record's first line, and returns what follows it.
func decode(record []byte, value any) (rest []byte, err error) {
	line, rest, _ := bytes.Cut(record, []byte("\n"))
	version, data, _ := bytes.Cut(line, []byte(" "))
	if string(version) != formatVersion {
		return nil, fmt.Errorf("the store has a record of version %.20q, and this slmq reads version %s: upgrade it", version, formatVersion)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("the store has a damaged record: %w", err)
	}
	return rest, nil
}

func encodeNode(n *node) []byte { return envelope.Append(encode(n), &n.message) }

func decodeNode(record []byte, number int) (*node, error) {
	n := &node{number: number}
	body, err := decode(record, n)
	if err != nil {
		return nil, err
	}
	if n.message, err = (envelope.Format{}).Decode(body); err != nil {
		return nil, fmt.Errorf("the store has a damaged record: %w", err)
	}
	return n, nil
}
