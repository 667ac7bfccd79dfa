package sqlite

import (
	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// relations is what ties a task to others. A plain task has none.
type relations struct {
	member bool
	unique bool // its body has a key, which it holds until it ends
	adapters.Counters
	cause adapters.Cause
	links string // packed
}

// encodeRelations returns nil for no relations.
func (r relations) encodeRelations() []byte {
	if r == (relations{}) {
		return nil
	}
	w := make(packed.Writer, 0, 64+len(r.links)).Flag(r.member).Flag(r.unique)
	w = w.Nest(func(w packed.Writer) packed.Writer { return w.Counters(r.Counters, r.cause) })
	return append(w, r.links...)
}

func decodeRelations(data string) (r relations) {
	if data == "" {
		return r
	}
	reader := packed.Reader{Rest: data}
	r.member, r.unique = reader.Flag(), reader.Flag()
	r.Counters, r.cause = packed.ReadCounters(reader.Text())
	r.links = reader.Rest
	return r
}

func (r *relations) add(a *adapters.Addition) {
	r.Add(a.Counters)
	r.links = string(packed.Writer(r.links).Links(a.Links))
}
