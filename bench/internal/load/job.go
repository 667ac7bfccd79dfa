package load

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

// Job is the work that every system is given. It notes which tasks ran.
type Job struct {
	Ran Set

	spec      Spec
	body      int // its length
	failed    Set
	count     atomic.Int64
	beyond    atomic.Int64 // tasks of the backlog that ran
	done      chan struct{}
	waits     []int64
	earlyPeak int64
}

// NewJob returns a job that expects the spec's tasks.
func NewJob(spec Spec) *Job {
	j := &Job{Ran: NewSet(spec.Tasks), spec: spec, failed: NewSet(spec.Tasks), done: make(chan struct{})}
	j.body = len(spec.Letters()(0).Body)
	if spec.Paced {
		j.waits = make([]int64, spec.Tasks)
	}
	return j
}

var errOnce = errors.New("fails once")

// Run runs one task.
func (j *Job) Run(letter Letter) error {
	switch {
	case len(letter.Body) != j.body:
		return fmt.Errorf("task %d has a body of %d bytes, not %d", letter.ID, len(letter.Body), j.body)
	case letter.ID >= j.spec.Tasks:
		j.beyond.Add(1)
		return nil
	case j.spec.Failing && letter.ID%10 == 0 && j.failed.Add(letter.ID):
		return errOnce
	case j.spec.Paced:
		j.waits[letter.ID] = time.Now().UnixMicro() - letter.Sent
	case j.spec.Sleep: // scattered, and the same for every system
		time.Sleep(time.Duration(1+letter.ID*7919%10007%20) * time.Millisecond)
	}
	if j.Ran.Add(letter.ID) {
		switch int(j.count.Add(1)) {
		case j.spec.Tasks:
			close(j.done)
		case j.spec.Tasks / 5:
			j.earlyPeak = PeakMemory(os.Getpid())
		}
	}
	return nil
}

// Set has a bit for each task.
type Set []uint32

// NewSet returns an empty set for that many tasks.
func NewSet(tasks int) Set { return make(Set, tasks/32+1) }

// Add adds a task.
func (s Set) Add(id int) (isNew bool) {
	bit := uint32(1) << (id % 32)
	return atomic.OrUint32(&s[id/32], bit)&bit == 0
}

// Merge adds the tasks of another set.
func (s Set) Merge(other Set) {
	for i, word := range other {
		s[i] |= word
	}
}

// Check returns an error unless the set has all the tasks.
func (s Set) Check(tasks int) error {
	for id := range tasks {
		if s[id/32]>>(id%32)&1 == 0 {
			return fmt.Errorf("task %d of %d did not run", id, tasks)
		}
	}
	return nil
}
