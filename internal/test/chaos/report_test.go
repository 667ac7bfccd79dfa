//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// figures describe a campaign.
type figures struct {
	pushes map[event]int // of roots, by their answer
	faults map[kind]int  // those that met work in flight

	tasks, inTrees, delayed, retried int // those that had to run
	buried, lostTooOften             int // the second for lost leases

	pushesInTx, transfers int
	unheard               int // transfers whose worker died or lost touch after the commit, and never had it confirmed

	runs        int
	repeats     int          // runs of an attempt that had been run
	exposed     int          // runs whose repeat some fault could have explained
	unconfirmed map[kind]int // runs, by the fault that is blamed

	uses map[string]int // how often each feature and each action was used
}

func newFigures(h *history) figures {
	f := figures{pushes: map[event]int{}, faults: map[kind]int{}, unconfirmed: map[kind]int{}, uses: map[string]int{"spooled": len(h.spooled)}}
	for _, p := range h.pushes {
		f.pushes[p.answer]++
		if p.inTx {
			f.pushesInTx++
		}
	}
	for _, struck := range h.faults {
		if struck.metWork {
			f.faults[struck.kind]++
		}
	}
	return f
}

func (f *figures) count(t *task, runs []*hold) {
	f.tasks++
	if len(t.children) > 0 || strings.Contains(t.name, ".") && !strings.HasSuffix(t.name, receiptSuffix) {
		f.inTrees++
	}
	if t.delay > 0 {
		f.delayed++
	}
	if t.failures > 0 {
		f.retried++
	}
	f.runs += len(runs)
	for i, run := range runs {
		if run.booked != 0 && !run.confirmed {
			f.unheard++
		}
		if slices.ContainsFunc(runs[:i], func(earlier *hold) bool { return earlier.attempt == run.attempt }) {
			f.repeats++
		}
	}
}

// unused returns the features and the actions that a workload has, and that never had an effect.
func (f figures) unused(w workload) (missing []string) {
	wanted := []string{"tasks in batches", "large payloads", "actions: retry", "actions: delete"}
	if w.Store {
		wanted = append(wanted, "tasks in groups", "unique tasks", "debounced tasks", "debounced pushes that were replaced",
			"tasks that wait for siblings", "runs that filled a limit", "runs that the operator stopped",
			"actions: cancel", "actions: skip", "actions: edit")
	}
	for _, name := range wanted {
		if f.uses[name] == 0 {
			missing = append(missing, name)
		}
	}
	return missing
}

func (f figures) String() string {
	return fmt.Sprintf(`pushes: %v, of which %d in transactions
tasks: %d, of which %d in trees, %d delayed, %d retried, %d buried (%d for lost leases)
faults that met work in flight: %v
runs: %d, of which %d repeats, and %d within reach of a fault
unconfirmed runs, by cause: %v
transfers: %d, of which %d committed and never confirmed to their worker
features: %v`,
		f.pushes, f.pushesInTx, f.tasks, f.inTrees, f.delayed, f.retried, f.buried, f.lostTooOften, f.faults,
		f.runs, f.repeats, f.exposed, f.unconfirmed, f.transfers, f.unheard, f.uses)
}

// tableHead begins the table of results in docs/reliability.md.
const tableHead = `| Site | Tasks | in trees | Faults | Runs | reached by a fault | repeated | Buried for lost leases | Violations | Time |
|---|---|---|---|---|---|---|---|---|---|
`

func (f figures) row(site string, violations int, took time.Duration) string {
	faults := -f.faults[deploy]
	for _, n := range f.faults {
		faults += n
	}
	cells := []string{site}
	for _, n := range []int{f.tasks, f.inTrees, faults, f.runs, f.exposed, f.repeats, f.lostTooOften, violations} {
		cells = append(cells, humanize.Comma(int64(n)))
	}
	return fmt.Sprintf("| %s | %v |\n", strings.Join(cells, " | "), took.Round(time.Second))
}

// describe gives a violation with the life of its task, and the faults during it.
func (h *history) describe(v violation) string {
	lines := []string{fmt.Sprintf("%s: task %q (%s): %s", v.rule, v.task, h.ids[v.task], v.detail)}
	p := h.pushes[rootName(v.task)]
	if p == nil {
		return lines[0]
	}
	lines = append(lines, fmt.Sprintf("its root was pushed from %v to %v: %s", p.began, p.answered, p.answer))
	lines = append(lines, h.describeTree(rootName(v.task))...)
	last := p.began.add(h.workload.lease())
	for _, held := range h.holds[v.task] {
		lines, last = append(lines, held.String()), max(last, held.got, held.released)
	}
	for _, f := range h.faults {
		if f.ended >= p.began && f.began <= last && h.isNear(v.task, f) {
			lines = append(lines, f.String())
		}
	}
	return strings.Join(lines, "\n\t")
}

// isNear leaves out the faults of workers that never had a task.
func (h *history) isNear(task string, f *fault) bool {
	return !anyWorker(f.victim) || slices.ContainsFunc(h.holds[task], func(held *hold) bool { return held.process == f.victim })
}
