//go:build unix

package failures

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/internal/test/testapp"
)

// event is a kind of entry in the journal.
type event string

const (
	ready     event = "ready"     // a worker has started, or a producer has pushed all
	pushed    event = "pushed"    // a push returned nil
	duplicate event = "duplicate" // a push met its unique key
	refused   event = "refused"   // a push failed; the note says why
	started   event = "started"   // a job began
	succeeded event = "succeeded"
	failed    event = "failed"
	measured  event = "measured" // a process reported its vitals
)

// entry is one line of the journal.
type entry struct {
	Event   event
	At      time.Time
	Process string

	ID      string `json:",omitzero"`
	Queue   string `json:",omitzero"`
	Attempt int    `json:",omitzero"`
	Note    string `json:",omitzero"` // what the job was given: a label, a checksum, a tick
	Vitals  vitals `json:",omitzero"`

	Began time.Time `json:",omitzero"` // of a push
}

// journalReader follows the file.
type journalReader struct {
	file    *testapp.Journal[entry]
	entries history
	byKind  map[event]history // a wait asks often, and must not copy a long journal
}

// read returns the entries of the given kinds so far.
func (j *journalReader) read(kinds ...event) (history, error) {
	fresh, err := j.file.Read()
	for _, e := range fresh {
		j.entries, j.byKind[e.Event] = append(j.entries, e), append(j.byKind[e.Event], e)
	}
	if len(kinds) == 1 {
		return slices.Clip(j.byKind[kinds[0]]), err
	}
	return j.entries.where(func(e entry) bool { return slices.Contains(kinds, e.Event) }), err
}

// history is entries in the order of their writing.
type history []entry

func (h history) where(keep func(entry) bool) (kept history) {
	for _, e := range h {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (h history) of(id string) history {
	return h.where(func(e entry) bool { return e.ID == id })
}

func (h history) by(p *process) history {
	return h.where(func(e entry) bool { return e.Process == p.name })
}

func (h history) noting(note string) history {
	return h.where(func(e entry) bool { return e.Note == note })
}

// tally counts the entries of each task.
func (h history) tally() map[string]int {
	counts := map[string]int{}
	for _, e := range h {
		counts[e.ID]++
	}
	return counts
}

func (h history) ids() (ids []string) {
	for _, e := range h {
		ids = append(ids, e.ID)
	}
	return ids
}
