package serve

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// smallBody is about what its connection costs anyway, so such a body never waits for room.
	smallBody = 64 << 10

	// The larger bodies share room for roomFor of the largest. One waits roomWait for its
	// turn, and then has uploadTime to arrive, so that a stalled client gives its room back.
	roomFor    = 4
	roomWait   = 10 * time.Second
	uploadTime = time.Minute

	maxDiscarded = 256 << 20 // bytes of a body that is refused
)

// readBody returns a request's body, and the room in api.bodies that it has taken even if there is an error.
func (a *api) readBody(w http.ResponseWriter, r *http.Request) (body []byte, room int64, err error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, 0, invalid.errorf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	if r.ContentLength > a.MaxBody {
		return nil, 0, a.bodyTooLarge()
	}
	if r.ContentLength > 0 && r.ContentLength <= smallBody {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, room, err = a.readLarge(w, r)
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, room, a.bodyTooLarge()
	} else if err != nil {
		return nil, room, kindOf(err, invalid).errorf("reading the body: %w", err)
	}
	return body, room, nil
}

// readLarge is readBody for a body that may be large.
func (a *api) readLarge(w http.ResponseWriter, r *http.Request) (body []byte, room int64, err error) {
	reader := http.MaxBytesReader(w, r.Body, a.MaxBody)
	body, err = io.ReadAll(io.LimitReader(reader, smallBody+1))
	if err != nil || len(body) <= smallBody {
		return body, 0, err
	}
	if room, err = a.awaitRoom(r); err != nil {
		return nil, 0, err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTime)) // else the server's own applies
	whole := bytes.NewBuffer(body)
	whole.Grow(max(int(r.ContentLength)-len(body), 0) + bytes.MinRead)
	_, err = whole.ReadFrom(reader)
	return whole.Bytes(), room, err
}

// awaitRoom takes the room for a whole body at once, since bodies that each had a part could wait for each other.
func (a *api) awaitRoom(r *http.Request) (room int64, err error) {
	room = r.ContentLength
	if room <= 0 {
		room = a.MaxBody
	}
	ctx, cancel := context.WithTimeout(r.Context(), roomWait)
	defer cancel()
	if a.bodies.Acquire(ctx, room) != nil {
		return 0, unavailable.errorf("the server is busy with other large pushes, or is stopping; try again")
	}
	return room, nil
}

func (a *api) bodyTooLarge() error {
	return tooLarge.errorf("the body is over the limit of %s; split it, or raise --max-body or Options.MaxBody",
		humanize.IBytes(uint64(a.MaxBody)))
}

// discardBody lets a client that reads only once it has sent everything, as Python's does, see the answer
// rather than a broken connection.
func discardBody(r *http.Request) {
	if r.Header.Get("Expect") == "" && r.ContentLength <= maxDiscarded {
		_, _ = io.CopyN(io.Discard, r.Body, maxDiscarded) // the answer is the same
	}
}
