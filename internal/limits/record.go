package limits

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/internal/txn"
)

// partition holds every record, since one task may count against two limits.
const partition = "limits"

// formatPrefix comes before the JSON of each record.
const formatPrefix = "limits/1 "

// stamp is a time on the store's clock, in microseconds since the Unix epoch.
type stamp int64

func stampOf(t time.Time) stamp                   { return stamp(t.UnixMicro()) }
func (s stamp) add(d time.Duration) stamp         { return s + stamp(d.Microseconds()) }
func (s stamp) since(earlier stamp) time.Duration { return time.Duration(s-earlier) * time.Microsecond }

func encode[T usage | shelf](record *T) []byte {
	data, _ := json.Marshal(record) // numbers and strings cannot fail
	return append([]byte(formatPrefix), data...)
}

// decode returns the zero record for an absent one.
func decode[T usage | shelf](name string, value []byte) (*T, error) {
	record := new(T)
	if len(value) == 0 {
		return record, nil
	}
	data, ok := bytes.CutPrefix(value, []byte(formatPrefix))
	if !ok || json.Unmarshal(data, record) != nil {
		return record, fmt.Errorf("the store's record of limit %q is in a format that this slmq does not know: upgrade slmq", name)
	}
	return record, nil
}

// load fails the transaction if the record cannot be read.
func load[T usage | shelf](tx *txn.Tx, name string) *T {
	record, err := decode[T](name, tx.Get(name))
	tx.Fail(err)
	return record
}
