package worker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

const (
	// maxBatchBytes bounds the payloads of one call, unless it has only one.
	maxBatchBytes = adapters.MaxPayload

	// backlogTime is how long a batch with no wait may go on filling from tasks that are there already.
	backlogTime = 100 * time.Millisecond

	// A task that has lost this many leases runs alone, as it may be what kills its workers.
	lostToRunAlone = 2
)

// batcher gathers the tasks of batch jobs. Each job has one open batch at most. That takes no slot, so other
// jobs go on while it fills. Once it is closed, it waits for one slot as a single task does.
type batcher struct {
	*loop

	mu   sync.Mutex
	open []*taskBatch

	// A claim cannot choose its job. So claims go beyond the free slots only while they bring nothing
	// but the tasks of one batch job, and double each time.
	streak    *Job
	nextClaim int
}

// taskBatch is the tasks for one call of a job.
type taskBatch struct {
	job     *Job
	timeout time.Duration
	runs    []*Run
	bytes   int
	held    limits.Held
	timer   *time.Timer

	// holdsUp means that other tasks may be unable to start until these have ended.
	holdsUp bool
}

// claimResult is what a claim has shown, apart from its tasks.
type claimResult struct {
	full    bool // it got all that it asked for
	empty   bool
	stopped bool // the queue is paused, or at its limit
}

// batchCapacity returns the size of the largest batch, and how many tasks open batches may hold together.
func batchCapacity(jobs Jobs) (largest, total int) {
	for _, job := range jobs {
		if job.Batch != nil {
			largest, total = max(largest, job.Batch.Size), total+job.Batch.Size
		}
	}
	return largest, total
}

// claimSize returns how many tasks to ask for, given the free slots.
func (b *batcher) claimSize(room int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	// What is claimed in vain goes back, which would use up an attempt or a part of a rate.
	if b.streak == nil || room <= 0 || b.can.Ordered || b.HasRate || b.draining {
		return room
	}
	fits := room * b.streak.Batch.Size
	if open := b.openFor(b.streak); open != nil {
		fits -= len(open.runs)
	}
	return max(room, min(b.nextClaim, fits))
}

// place puts a claim's tasks in batches and hands back those that have no slot. It returns the rest, which run alone.
func (b *batcher) place(runs []*Run, claim claimResult) (alone []*Run) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var surplus []*Run
	b.noteStreak(runs, claim)
	alone = runs[:0]
	for i, run := range runs {
		job := b.batchJob(run)
		if job == nil {
			alone = append(alone, run)
		} else if !b.add(run, job, len(runs)-i+len(surplus)) {
			surplus = append(surplus, run)
		}
	}
	for _, open := range slices.Clone(b.open) {
		if b.isDue(open, claim) {
			b.close(open)
		}
	}
	b.handBack(surplus)
	if over := min(-b.leases.freeSlots(), len(alone)); over > 0 && !b.can.Ordered {
		b.handBack(alone[len(alone)-over:])
		alone = alone[:len(alone)-over]
	}
	return alone
}

// batchJob returns nil for a task that runs alone, or not at all.
func (b *batcher) batchJob(run *Run) *Job {
	job := b.Jobs.find(run.Job)
	switch {
	case job == nil || job.Batch == nil || job.Batch.Size == 1:
		return nil
	case run.Err != nil || run.ctx.Err() != nil || b.lacks(run) != "" || run.Tally.Lost >= lostToRunAlone:
		return nil
	case run.Tally.Attempts > 0 && isWholeBatchError(run.Error) && run.isLastAttempt(job):
		return nil // so that it is not buried for another's fault
	}
	return job
}

func (b *batcher) noteStreak(runs []*Run, claim claimResult) {
	var job *Job
	var bytes int
	for i, run := range runs {
		own := b.batchJob(run)
		if own == nil || i > 0 && own != job {
			job = nil
			break
		}
		job, bytes = own, bytes+len(run.Payload)
	}
	if job != b.streak || !claim.full {
		b.nextClaim = 0
	}
	b.streak = job
	if job != nil {
		b.nextClaim = min(max(b.nextClaim, 2*len(runs)), maxBatchBytes/(bytes/len(runs)+1))
	}
}

func (b *batcher) openFor(job *Job) *taskBatch {
	for _, open := range b.open {
		if open.job == job {
			return open
		}
	}
	return nil
}

// add puts a task in its job's batch, unless that would be a new one with no slot in sight. The lease table
// counts a slot for each unplaced task, this one included.
func (b *batcher) add(run *Run, job *Job, unplaced int) bool {
	open := b.openFor(job)
	if open != nil && !open.takes(run, b.Limits) {
		b.close(open)
		open = nil
	}
	if open == nil {
		if b.leases.freeSlots()+unplaced <= 0 && !b.can.Ordered {
			return false
		}
		open = b.start(job, run.TimeLimit(job))
	}
	b.leases.shareSlot(run)
	open.runs, open.bytes = append(open.runs, run), open.bytes+len(run.Payload)
	atLimit := open.held.Add(b.Limits, &run.Message)
	open.holdsUp = open.holdsUp || atLimit || run.Group != "" || b.can.Ordered
	if len(open.runs) >= job.Batch.Size {
		b.close(open)
	}
	return true
}

func (t *taskBatch) takes(run *Run, l *adapters.Limits) bool {
	return run.TimeLimit(t.job) == t.timeout && t.bytes+len(run.Payload) <= maxBatchBytes && t.held.FitsRate(l, &run.Message)
}

func (b *batcher) start(job *Job, timeout time.Duration) *taskBatch {
	open := &taskBatch{job: job, timeout: timeout, held: limits.Held{}}
	b.open = append(b.open, open)
	if !b.draining {
		open.timer = time.AfterFunc(cmp.Or(job.Batch.Wait, backlogTime), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.close(open)
		})
	}
	return open
}

// isDue tells whether a batch has nothing to gain from the rest of its wait.
func (b *batcher) isDue(open *taskBatch, claim claimResult) bool {
	if b.draining {
		return false
	}
	return claim.stopped || claim.empty && open.holdsUp || open.job.Batch.Wait == 0 && open.job != b.streak
}

// remove takes a batch from among the open ones, and tells whether it was there.
func (b *batcher) remove(open *taskBatch) bool {
	i := slices.Index(b.open, open)
	if i < 0 {
		return false
	}
	b.open = slices.Delete(b.open, i, i+1)
	if open.timer != nil {
		open.timer.Stop()
	}
	return true
}

// close passes a batch to the slots, if it is still open.
func (b *batcher) close(open *taskBatch) {
	if b.remove(open) {
		b.leases.takeSlot()
		b.work <- work{batch: open}
	}
}

// closeAll ends the wait of the open batches, and tells whether there were any.
func (b *batcher) closeAll() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	some := len(b.open) > 0
	for len(b.open) > 0 {
		b.close(b.open[0])
	}
	return some
}

// drop ends a task whose lease is lost, if it is in an open batch.
func (b *batcher) drop(run *Run, reason error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, open := range b.open {
		i := slices.Index(open.runs, run)
		if i < 0 {
			continue
		}
		open.runs, open.bytes = slices.Delete(open.runs, i, i+1), open.bytes-len(run.Payload)
		if len(open.runs) == 0 {
			b.remove(open)
		}
		run.cancel(reason)
		b.handBack([]*Run{run})
		return
	}
}

// size returns how many tasks are in open batches.
func (b *batcher) size() (tasks int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, open := range b.open {
		tasks += len(open.runs)
	}
	return tasks
}

// handBack tells the broker at once, since the fetcher may have no reason to call it.
func (b *batcher) handBack(runs []*Run) {
	for _, run := range runs {
		b.leases.end(run, run.handBack(0))
	}
	if len(runs) > 0 {
		b.leases.urgent.send()
	}
}
