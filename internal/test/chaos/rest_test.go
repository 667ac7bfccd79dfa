//go:build unix

package chaos

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
)

// atRest is what the survey has found, once nothing more could run.
type atRest struct {
	stats  map[string]adapters.Stats  // by queue
	listed map[string][]adapters.Task // by queue: all that has a row in the store, or is buried at the broker
	ghosts []adapters.Task            // what is in no list, and yet is said to be unfinished
	blobs  []string

	// What remained after the survey had deleted every task that has no parent.
	blobsLeft []string
	dataLeft  []string
}

// isIdle tells whether a queue holds nothing that is yet to run by itself.
func isIdle(stats adapters.Stats) bool {
	return stats.Counts[adapters.Waiting]+stats.Counts[adapters.Running] == 0 && stats.Counts[adapters.Pending] == stats.Blocked
}

func (c *checker) checkRest() {
	byID := map[string]*adapters.Task{}
	for queue, stats := range c.stats {
		if !isIdle(stats) {
			c.report(stuck, "", "queue %s counts %v, of which %d wait for other tasks", queue, stats.Counts, stats.Blocked)
		}
		counts := adapters.Counts{}
		for i, task := range c.listed[queue] {
			byID[task.ID] = &c.listed[queue][i]
			counts[task.Status]++
		}
		for status, n := range stats.Counts {
			if n != counts[status] && (isIdle(stats) || status == adapters.Failed) {
				c.report(miscounted, "", "queue %s counts %d tasks as %s, and lists %d", queue, n, status, counts[status])
			}
		}
	}
	for _, task := range byID {
		c.checkRecord(task, byID[task.Parent])
	}
	for _, task := range c.ghosts {
		c.report(leftBehind, nameOf(task.Metadata), "its record says that it is %s, but no queue has it", task.Status)
	}
	for _, what := range c.dataLeft {
		c.report(leftBehind, "", "without any task, the store still has %s", what)
	}
	c.checkBlobs()
}

func (c *checker) checkRecord(task, parent *adapters.Task) {
	switch name := nameOf(task.Metadata); {
	case c.pushes[rootName(name)] == nil:
		c.report(unasked, name, "it is in the queue, though nobody pushed it")
	case task.Parent == "":
	case parent == nil:
		c.report(leftBehind, name, "it is %s, and its parent is gone", task.Status)
	case task.Status == adapters.Failed && parent.Status != adapters.Failed:
		c.report(miscounted, name, "it has failed, but its parent is %s", parent.Status)
	}
}

// checkBlobs sees that a task which may yet run has its blob, and that no other blob stays without a reason.
func (c *checker) checkBlobs() {
	owners := map[string]string{} // by the part of a blob's name that stands for the task
	for id, name := range c.large {
		owners[ownerOf(blobname.New("", id, 0))] = name
		record := c.records[name]
		if record == nil || record.Blob == "" || c.ownStatus(name) != adapters.Failed || c.mayHaveCopies(c.workload.tree(name)) {
			continue
		}
		if !slices.ContainsFunc(c.blobs, func(blob string) bool { return strings.Contains(record.Blob, blob) }) {
			c.report(lost, name, "it is buried, and its blob is gone")
		}
	}
	for _, blob := range c.blobsLeft {
		name := owners[ownerOf(blob)]
		if name == "" || !c.mayLeaveBlob(c.workload.tree(name)) {
			c.report(leftBehind, name, "its blob %s has stayed", blob)
		}
	}
}

func ownerOf(blob string) string { return strings.Split(blob, "-")[2] }

// mayLeaveBlob tells whether some process was left in doubt if a task needs its blob, or died before it could delete that.
func (c *checker) mayLeaveBlob(root *task) bool {
	p := c.pushes[root.name]
	inDoubt := func(held *hold) bool {
		return held.ending == succeeded && c.timeline.causes(held, cmp.Or(held.released, never)) != nil
	}
	return p.answer != accepted && (p.answer != refused || p.inTx) || c.mayBeSentTwice(root) ||
		slices.ContainsFunc(c.holds[root.name], inDoubt) ||
		slices.ContainsFunc(c.actions[c.ids[root.name]], func(a action) bool {
			return (a.Action == adapters.Delete || a.Action == adapters.Skip) && a.answer == doubted
		})
}
