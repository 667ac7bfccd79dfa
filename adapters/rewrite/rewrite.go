// Package rewrite makes the bodies for brokers that cannot change a stored
// message. There, a change is a copy that replaces the original.
package rewrite

import (
	"sort"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// Headroom is what a push leaves free, for the tally and some of an error.
const Headroom = 256

// Writer makes bodies that fit a broker.
type Writer struct {
	Format adapters.Format // never nil
	Text   bool            // see [adapters.Format.Encode]
	Limit  int             // the largest body, in bytes
}

// Push returns the body of a new message, or an [adapters.TooLargeError] if a
// copy of it might not fit.
func (w Writer) Push(m adapters.Message) ([]byte, error) {
	body, err := w.Format.Encode(m, w.Text)
	if err != nil {
		return nil, err
	}
	if limit := max(w.Limit-Headroom, 0); len(body) > limit {
		return nil, &adapters.TooLargeError{Size: len(body), Limit: limit}
	}
	return body, nil
}

// Settle returns the copy that carries a settle's tally, delay and error. The
// caller may first set the delay to the part that the broker cannot wait itself.
// The copy keeps the delivery's ID, even one that the driver supplied.
//
// A body that cannot be decoded is returned as it is. After an error no copy is
// possible, and the caller releases or buries the original.
func (w Writer) Settle(original []byte, s adapters.Settle) ([]byte, error) {
	return w.change(original, func(m *adapters.Message) {
		if m.ID == "" {
			m.ID = s.Delivery.ID
		}
		m.Tally, m.Delay = s.Tally, s.Delay
		if s.Error != "" {
			m.Error = s.Error
		}
	})
}

// Retry returns the copy for a person's retry, which is due at once and has a
// new tally. A body that cannot be decoded is returned as it is.
func (w Writer) Retry(original []byte) ([]byte, error) {
	return w.change(original, func(m *adapters.Message) {
		m.Tally, m.Delay = adapters.Tally{}, 0
	})
}

// change starts from the body, not from the delivery, whose message the layers
// above the driver may have altered.
func (w Writer) change(original []byte, edit func(*adapters.Message)) ([]byte, error) {
	m, err := w.Format.Decode(original)
	if err != nil {
		return original, nil //nolint:nilerr // the bytes are all that a person has to go on
	}
	edit(&m)
	return w.fit(m)
}

// fit encodes a message with as much of its error as there is room for.
func (w Writer) fit(m adapters.Message) ([]byte, error) {
	body, err := w.Format.Encode(m, w.Text)
	if err != nil || len(body) <= w.Limit {
		return body, err
	}

	// Escaping makes an error longer by an amount that only the format knows.
	whole := m.Error
	cutTo := func(length int) ([]byte, error) {
		m.Error = strings.ToValidUTF8(whole[:length], "")
		return w.Format.Encode(m, w.Text)
	}
	tooLong := sort.Search(min(len(whole), w.Limit)+1, func(length int) bool {
		body, err := cutTo(length)
		return err != nil || len(body) > w.Limit
	})
	if tooLong == 0 {
		return nil, &adapters.TooLargeError{Size: len(body), Limit: w.Limit}
	}
	return cutTo(tooLong - 1)
}
