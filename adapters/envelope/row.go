package envelope

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// AppendHeader is for a database that has columns for a task's id, payload and all that can change.
// It appends an envelope with the other fields.
func AppendHeader(dst []byte, m adapters.Message) []byte {
	m.ID, m.Payload, m.Delay, m.Priority, m.Profile = "", nil, 0, 0, adapters.DefaultProfile
	m.Awaited, m.Tally, m.Error = false, adapters.Tally{}, ""
	return Append(dst, &m)
}

// DecodeHeader undoes [AppendHeader], and adds the payload. A header that cannot be decoded
// becomes part of the payload.
func DecodeHeader(header, payload []byte) (adapters.Message, error) {
	m, err := Format{}.Decode(header)
	switch {
	case err != nil:
		m.Payload = slices.Concat(header, payload)
	case len(m.Payload) == 0:
		m.Payload = payload
	}
	return m, err
}
