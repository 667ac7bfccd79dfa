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
	links string // packed; they are long and seldom change, so the body has them
}

// relationColumns spares a task that has no relations the search for its body.
const relationColumns = `relations, iif(relations IS NULL, NULL, (SELECT links FROM task_bodies WHERE seq = task_states.seq))`

// encodeRelations leaves out the links, and returns nil for no relations.
func (r relations) encodeRelations() []byte {
	if r == (relations{}) {
		return nil
	}
	w := make(packed.Writer, 0, 64).Flag(r.member).Flag(r.unique)
	return w.Counters(r.Counters, r.cause)
}

func decodeRelations(data, links string) (r relations) {
	if data == "" {
		return r
	}
	reader := packed.Reader{Rest: data}
	r.member, r.unique = reader.Flag(), reader.Flag()
	r.Counters, r.cause = packed.ReadCounters(reader.Rest)
	r.links = links
	return r
}

func (r *relations) add(a *adapters.Addition) {
	r.Add(a.Counters)
	r.links = string(packed.Writer(r.links).Links(a.Links))
}
