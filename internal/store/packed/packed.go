// Package packed writes and reads binary records, big-endian, as the struct library
// of Redis's Lua does. The stores keep the links and counters of a row in this form.
package packed

import (
	"encoding/binary"
	"math"
	"time"
)

// Writer appends values.
type Writer []byte

// Uint appends four bytes.
func (w Writer) Uint(n uint32) Writer { return binary.BigEndian.AppendUint32(w, n) }

// Count appends a number that fits in four bytes.
func (w Writer) Count(n int) Writer { return w.Uint(uint32(n)) }

// Text appends a string after its length.
func (w Writer) Text(s string) Writer { return append(w.Count(len(s)), s...) }

// Float appends eight bytes. Lua has no other numbers, so large integers go this way too.
func (w Writer) Float(f float64) Writer { return binary.BigEndian.AppendUint64(w, math.Float64bits(f)) }

// Duration appends a float of microseconds.
func (w Writer) Duration(d time.Duration) Writer {
	return w.Float(float64(RoundUp(d, time.Microsecond)))
}

// Flag appends one byte.
func (w Writer) Flag(set bool) Writer {
	if set {
		return append(w, 1)
	}
	return append(w, 0)
}

// Nest appends what add does as a text, with its length in front.
func (w Writer) Nest(add func(Writer) Writer) Writer {
	start := len(w)
	w = add(w.Count(0))
	binary.BigEndian.PutUint32(w[start:], uint32(len(w)-start-4))
	return w
}

// RoundUp counts the units in d, so that no wait is cut short.
func RoundUp(d, unit time.Duration) int64 {
	if d <= 0 {
		return int64(d / unit)
	}
	return int64((d-1)/unit) + 1
}

// Reader reads what a [Writer] wrote, and zeros once the data runs short.
type Reader struct {
	Rest  string
	Short bool
}

// Take reads n bytes.
func (r *Reader) Take(n uint32) (taken string) {
	if uint64(n) > uint64(len(r.Rest)) {
		r.Rest, r.Short = "", true
		return ""
	}
	taken, r.Rest = r.Rest[:n], r.Rest[n:]
	return taken
}

func (r *Reader) bits(size uint32) (n uint64) {
	for _, b := range []byte(r.Take(size)) {
		n = n<<8 | uint64(b)
	}
	return n
}

// Byte reads one byte.
func (r *Reader) Byte() byte { return byte(r.bits(1)) }

// Flag undoes [Writer.Flag].
func (r *Reader) Flag() bool { return r.Byte() == 1 }

// Uint undoes [Writer.Uint].
func (r *Reader) Uint() uint32 { return uint32(r.bits(4)) }

// Count undoes [Writer.Count].
func (r *Reader) Count() int { return int(r.Uint()) }

// Float undoes [Writer.Float].
func (r *Reader) Float() float64 { return math.Float64frombits(r.bits(8)) }

// Duration undoes [Writer.Duration].
func (r *Reader) Duration() time.Duration { return time.Duration(r.Float()) * time.Microsecond }

// Text undoes [Writer.Text].
func (r *Reader) Text() string { return r.Take(r.Uint()) }
