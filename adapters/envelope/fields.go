package envelope

import (
	"encoding/base64"
	"errors"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// setField reads one key of a header into the message, if this version knows it.
func setField(m *adapters.Message, key, escaped string) (known bool, err error) {
	value, err := url.QueryUnescape(escaped)
	if err != nil {
		return false, err
	}
	switch key {
	case "job":
		m.Job = value
	case "id":
		m.ID = value
	case "key":
		m.Key = value
	case "group":
		m.Group = value
	case "dedup":
		m.Dedup = value
	case "profile":
		m.Profile = value
	case "tree":
		m.Tree = value
	case "name":
		m.Name = value
	case "follows":
		m.Follows = value
	case "blob":
		m.Blob = value
	case "error":
		m.Error = value
	case "priority":
		m.Priority, err = integer[int32](value, math.MinInt32, math.MaxInt32)
	case "max-attempts":
		m.MaxAttempts, err = count(value)
	case "attempts":
		m.Tally.Attempts, err = count(value)
	case "lost":
		m.Tally.Lost, err = count(value)
	case "unknown":
		m.Tally.Unknown, err = millis(value)
	case "retrying":
		m.Tally.Retrying, err = millis(value)
	case "retry-for":
		m.RetryFor, err = millis(value)
	case "delay":
		m.Delay, err = millis(value)
	case "timeout":
		m.Timeout, err = millis(value)
	case "backoff":
		m.Backoff, err = millis(value)
	case "awaited":
		m.Awaited, err = flag(value)
	case "tracked":
		m.Tracked, err = flag(value)
	case "sealed":
		m.Sealed, err = flag(value)
	case "encoding":
		if value != "base64" {
			return true, errors.New(`the only encoding is "base64"`)
		}
		m.Payload, err = base64.StdEncoding.AppendDecode(nil, m.Payload)
	case "ttr":
		// The beanstalkd adapter reads this from the body, and writes it anew in each copy.
	default:
		name, isMetadata := strings.CutPrefix(key, "meta.")
		if !isMetadata {
			return false, nil
		}
		err = setMetadata(m, name, value)
	}
	return true, err
}

func setMetadata(m *adapters.Message, escapedName, value string) error {
	name, err := url.QueryUnescape(escapedName)
	if err != nil {
		return err
	}
	if m.Metadata == nil {
		m.Metadata = map[string]string{}
	}
	m.Metadata[name] = value
	return nil
}

func integer[N ~int | ~int32 | ~int64](text string, low, high N) (N, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < int64(low) || n > int64(high) {
		return 0, errors.New("not a whole number in range")
	}
	return N(n), nil
}

func count(text string) (int, error) { return integer(text, 0, math.MaxInt32) }

func flag(text string) (bool, error) {
	set, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("not 0 or 1") // the library's error repeats all of the text
	}
	return set, nil
}

const maxMillis = math.MaxInt64 / 1_000_000

func millis(text string) (time.Duration, error) {
	n, err := integer[time.Duration](text, 0, maxMillis)
	return n * time.Millisecond, err
}
