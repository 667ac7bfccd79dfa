//go:build unix

package chaos

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/queuemanager"
)

// historyCount is low, so that finished tasks are trimmed all the while.
var historyCount = testapp.Scale(200, 10_000)

// limit bounds the tasks of a job or of a queue.
type limit struct {
	job, queue string
	perKey     bool

	running int
	starts  int // in a second, in place of running
}

func (l limit) covers(t *task) bool { return l.job != "" && l.job == t.job || l.queue == t.queue }

func (l limit) config() *queuemanager.LimitConfig {
	config := &queuemanager.LimitConfig{Running: l.running}
	if l.starts > 0 {
		config.Rate = fmt.Sprint(l.starts, "/s")
	}
	if l.perKey {
		config.Per = "key"
	}
	return config
}

const ratePeriod = time.Second

// limits depend on the seed, since a limit on any job changes how a worker claims from every queue.
// An odd seed limits jobs. An even one limits a queue, and leaves the other without limits.
func (w workload) limits() []limit {
	switch {
	case !w.Store || w.FIFO || !w.isMixed():
		return nil
	case w.Seed%2 == 0 && w.FirstMixed == 0: // tasks that are not mixed would all share one key
		return []limit{{queue: queues[1], perKey: true, running: 2}}
	}
	return []limit{
		{job: limitedJob, perKey: true, running: 2}, {job: ratedJob, perKey: true, starts: 4},
		{job: batchJob, running: testapp.Scale(4, 100)},
	}
}

// isFair tells whether the keys of a queue take turns.
func (w workload) isFair(queue string) bool {
	return w.limits() != nil && queue == queues[1] && w.Seed%4 < 2
}

func blobDir(dir string) string { return filepath.Join(dir, "blobs") }

// configure adds to a site's configuration what the workload needs. The processes share a directory.
func (w workload) configure(config queuemanager.Config, dir string) queuemanager.Config {
	if w.Store {
		config.Defaults.History.Count = historyCount
	}
	if !w.isMixed() {
		return config
	}
	config.Defaults.Offload = blobDir(dir)

	settings := map[string]queuemanager.QueueConfig{}
	maps.Copy(settings, config.Queues)
	front, back := settings[queues[0]], settings[queues[1]]
	back.Fair = new(w.isFair(queues[1]))
	back.Encrypt = &queuemanager.EncryptConfig{Keys: []string{base64.StdEncoding.EncodeToString(make([]byte, 32))}}
	config.Jobs = map[string]queuemanager.JobConfig{}
	for _, l := range w.limits() {
		if l.job != "" {
			config.Jobs[l.job] = queuemanager.JobConfig{Limit: l.config()}
		} else {
			front.Prefetch, back.Limit = new(5), l.config()
		}
	}
	settings[queues[0]], settings[queues[1]] = front, back
	config.Queues = settings
	return config
}
