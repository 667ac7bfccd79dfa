//go:build unix

package chaos

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/schedules"
)

// The task of a tick is named after its schedule and its time, as in "grouped@1800000000000".
const (
	groupedSchedule = "grouped" // a lone task, in a group
	slowSchedule    = "slow"    // a tree that outlasts a tick, which is then skipped
	storedSchedule  = "stored"  // the operator puts it

	tickMark = "@"
)

var allSchedules = []string{groupedSchedule, slowSchedule, storedSchedule}

func (w workload) hasSchedules() bool { return w.Store && w.isMixed() }

func (w workload) tickPeriod() time.Duration {
	if w.FIFO {
		return 4 * time.Second // the emulator is slow
	}
	return time.Second
}

// configuredSchedules returns those that every worker has.
func (w workload) configuredSchedules() []schedules.Schedule {
	if !w.hasSchedules() {
		return nil
	}
	return []schedules.Schedule{w.schedule(groupedSchedule), w.schedule(slowSchedule)}
}

func (w workload) schedule(name string) schedules.Schedule {
	template := w.tick(name + tickMark)
	s := schedules.Schedule{Name: name, Every: w.tickPeriod(), Queue: template.queue, Task: template.compose()}
	if name == slowSchedule {
		s.Overlap = schedules.OverlapSkip
	}
	return s
}

// tick returns the tree of a tick, given its root's name.
func (w workload) tick(name string) *task {
	schedule, _ := tickOf(name)
	newTick := func(suffix, queue string) *task {
		return &task{name: name + suffix, queue: queue, key: schedule, payload: []byte(schedule + suffix), duration: 20 * time.Millisecond}
	}
	root := newTick("", queues[1])
	switch schedule {
	case groupedSchedule:
		root.queue, root.group = queues[0], schedule
	case slowSchedule:
		root.children = []*task{newTick(".0", queues[0])}
		root.children[0].failures, root.children[0].duration = 1, w.tickPeriod()/2
	default:
		root.onFinished, root.onFailed = newTick(".finished", queues[0]), newTick(".failed", queues[0])
	}
	w.fit(root)
	return root
}

// tickOf returns the schedule of a root and the time of its tick, or nothing if a producer pushed it.
func tickOf(root string) (schedule string, at instant) {
	schedule, number, ok := strings.Cut(root, tickMark)
	if !ok {
		return "", 0
	}
	milliseconds, _ := strconv.ParseInt(number, 10, 64) // a template has none
	return schedule, instant(time.Duration(milliseconds) * time.Millisecond)
}

// nameOf returns the name of the task that has this metadata.
func nameOf(metadata map[string]string) string {
	tick, err := time.Parse(time.RFC3339Nano, metadata[tasks.TickKey])
	if err != nil {
		return metadata[nameKey]
	}
	return strings.Replace(metadata[nameKey], tickMark, fmt.Sprint(tickMark, tick.UnixMilli()), 1)
}

// checkTicks sees that a schedule has not left out many ticks. Some it may, if its workers are slow or struck.
func (c *checker) checkTicks() {
	period, first := c.workload.tickPeriod(), never
	for name := range c.pushes {
		if schedule, at := tickOf(name); schedule == groupedSchedule {
			first = min(first, at)
		}
	}
	var due, missing int
	for at := first; at < c.lastTicks[groupedSchedule]; at = at.add(period) {
		if c.timeline.reaching(func(victim string) bool { return victim == nobody }, at.add(-2*period), at.add(period)) != nil {
			continue // a fault has struck what all share
		}
		due++
		if c.pushes[fmt.Sprint(groupedSchedule, tickMark, time.Duration(at).Milliseconds())] == nil {
			missing++
		}
	}
	c.figures.uses["ticks far from a fault of a server"], c.figures.uses["of those, ticks without a task"] = due, missing
	if missing > 10+due/4 {
		c.report(missed, "", "%d of %d ticks made no task", missing, due)
	}
}
