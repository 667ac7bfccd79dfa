package queuemanager

import (
	"encoding/json"
	"errors"
	"math"

	"github.com/slmq/go-slmq/internal/text/parse"
)

// Size is a number of bytes. A file writes it with a unit, such as 512MiB.
type Size int64

// UnmarshalText refuses less than 1 MiB, which is nearly always a missing unit.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := parse.Size(string(text))
	if err == nil && bytes < 1<<20 {
		err = errors.New("must be at least 1MiB; a number with no unit counts bytes")
	}
	*s = Size(min(bytes, math.MaxInt64))
	return err
}

// UnmarshalJSON reads back the number that encoding/json writes for a Size. Without
// it, UnmarshalText would make that package take only strings.
func (s *Size) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*int64)(s)) }
