package cli

import (
	"maps"

	"github.com/slmq/go-slmq/queuemanager"
)

// withoutForeignFallbacks drops the fallback of each queue that --url takes away
// from its configured broker. Its spool holds tasks that are meant for that
// broker, and a run against another must not carry them off.
func withoutForeignFallbacks(config queuemanager.Config, url string) queuemanager.Config {
	fallback := func(q queuemanager.QueueConfig) string {
		if url != "" && q.URL != url && q.URL != queuemanager.DefaultURL {
			return ""
		}
		return q.Fallback
	}
	kept := config
	if len(config.Queues) == 0 {
		common, _ := config.Queue("") // any name resolves
		kept.Defaults.Fallback = fallback(common)
		return kept
	}
	kept.Defaults.Fallback, kept.Queues = "", maps.Clone(config.Queues)
	for name, own := range config.Queues {
		whole, _ := config.Queue(name) // it is listed
		own.Fallback = fallback(whole)
		kept.Queues[name] = own
	}
	return kept
}
