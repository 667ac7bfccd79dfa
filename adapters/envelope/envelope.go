// Package envelope is slmq's own message format: one line of header, then the
// payload as it is.
//
//	slmq/1 job=send-email&id=42&meta.tenant=acme
//	{"to":"ann@example.com"}
//
// The header is a URL query, which every language can write, and which is read
// without touching the payload. Only job is required, and unknown keys are
// passed on unread, so a version may gain keys that older readers can do without.
package envelope

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
)

const (
	magic = "slmq/"

	// A message has the lowest version that can carry it. Version 2 adds only the key "sealed",
	// which a reader of version 1 would ignore, and then run the ciphertext.
	version, sealedVersion = "1", "2"
)

// ErrForeign reports a body that is no envelope of any version.
var ErrForeign = errors.New(`the body does not start with "slmq/1 "; if another framework wrote it, set "format" on the queue`)

// Format implements [adapters.Format].
type Format struct{}

// Or returns the format, or the envelope if it is nil.
func Or(format adapters.Format) adapters.Format {
	if format == nil {
		return Format{}
	}
	return format
}

// Encode implements [adapters.Format]. It never fails.
func (Format) Encode(m adapters.Message, text bool) ([]byte, error) {
	body := make([]byte, 0, 128+len(m.Payload))
	if text && !IsText(m.Payload) {
		body = append(appendHeader(body, &m), "&encoding=base64\n"...)
		return base64.StdEncoding.AppendEncode(body, m.Payload), nil
	}
	return Append(body, &m), nil
}

// Append appends the envelope of a message to dst.
func Append(dst []byte, m *adapters.Message) []byte {
	return append(append(appendHeader(dst, m), '\n'), m.Payload...)
}

// IsText tells whether data holds only characters that XML 1.0 allows.
func IsText(data []byte) bool {
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
	})
}

// Decode implements [adapters.Format].
func (Format) Decode(body []byte) (adapters.Message, error) {
	rest, ok := bytes.CutPrefix(body, []byte(magic))
	if !ok {
		return adapters.Message{}, ErrForeign
	}
	line, payload, _ := bytes.Cut(rest, []byte("\n"))
	found, query, _ := strings.Cut(strings.TrimSuffix(string(line), "\r"), " ")
	if found != version && found != sealedVersion {
		return adapters.Message{}, fmt.Errorf("envelope version %.20q is not known to this slmq, which reads up to %s: upgrade it, then retry the task", found, sealedVersion)
	}

	m := adapters.Message{Payload: payload}
	var extra header
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		known, err := setField(&m, key, value)
		if err != nil {
			return adapters.Message{}, fmt.Errorf("envelope key %.40q: %w", key, err)
		}
		if !known {
			extra = extra.query(pair)
		}
	}
	m.Extra = strings.TrimPrefix(string(extra), "&")
	if m.Job == "" {
		return adapters.Message{}, errors.New("the envelope names no job")
	}
	if m.Profile == "" {
		m.Profile = adapters.DefaultProfile
	}
	return m, nil
}

func appendHeader(dst []byte, m *adapters.Message) []byte {
	start := magic + version + " job="
	if m.Sealed {
		start = magic + sealedVersion + " sealed=1&job="
	}
	h := header(append(dst, start...))
	h = append(h, url.QueryEscape(m.Job)...)
	h = h.text("id", m.ID).text("key", m.Key).text("group", m.Group).text("dedup", m.Dedup)
	if m.Profile != adapters.DefaultProfile {
		h = h.text("profile", m.Profile)
	}
	h = h.number("priority", int64(m.Priority)).millis("delay", m.Delay)
	h = h.number("max-attempts", int64(m.MaxAttempts)).millis("timeout", m.Timeout).millis("backoff", m.Backoff)
	h = h.millis("retry-for", m.RetryFor).millis("retrying", m.Tally.Retrying).text("name", m.Name)
	h = h.flag("awaited", m.Awaited).flag("tracked", m.Tracked).text("tree", m.Tree).text("follows", m.Follows).text("blob", m.Blob)
	h = h.number("attempts", int64(m.Tally.Attempts)).number("lost", int64(m.Tally.Lost)).millis("unknown", m.Tally.Unknown)
	for key, value := range m.Metadata {
		h = append(h.key("meta."+url.QueryEscape(key)), url.QueryEscape(value)...)
	}
	return h.query(m.Extra).text("error", m.Error)
}

// header appends keys, leaving out those whose value is zero.
type header []byte

func (h header) key(key string) header {
	return append(append(append(h, '&'), key...), '=')
}

func (h header) text(key, value string) header {
	if value == "" {
		return h
	}
	return append(h.key(key), url.QueryEscape(value)...)
}

// query appends fields that are in URL form already. It escapes only the bytes
// that could end the line, or that a broker might refuse.
func (h header) query(fields string) header {
	if fields == "" {
		return h
	}
	h = append(h, '&')
	for _, b := range []byte(fields) {
		if b <= ' ' || b > '~' {
			h = fmt.Appendf(h, "%%%02X", b)
		} else {
			h = append(h, b)
		}
	}
	return h
}

func (h header) number(key string, value int64) header {
	if value == 0 {
		return h
	}
	return strconv.AppendInt(h.key(key), value, 10)
}

func (h header) millis(key string, value time.Duration) header {
	if value <= 0 {
		return h
	}
	return h.number(key, int64(min((value-1)/time.Millisecond+1, maxMillis)))
}

func (h header) flag(key string, value bool) header {
	if !value {
		return h
	}
	return h.number(key, 1)
}
