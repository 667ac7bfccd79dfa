package cli

import (
	"maps"

	"github.com/slmq/go-slmq/queuemanager"
)

// withoutForeignSpools drops the fallback and the outbox of each queue that --url takes away
// from its configured broker. They hold tasks that are meant for that broker, and a run
// against another must not carry them off.
func withoutForeignSpools(config queuemanager.Config, url string) queuemanager.Config {
	spools := func(q queuemanager.QueueConfig) (fallback, outbox string) {
		if url != "" && q.URL != url && q.URL != queuemanager.DefaultURL {
			return "", ""
		}
		return q.Fallback, q.Outbox
	}
	kept := config
	if len(config.Queues) == 0 {
		common, _ := config.Queue("") // any name resolves
		kept.Defaults.Fallback, kept.Defaults.Outbox = spools(common)
		return kept
	}
	kept.Defaults.Fallback, kept.Defaults.Outbox, kept.Queues = "", "", maps.Clone(config.Queues)
	for name, own := range config.Queues {
		whole, _ := config.Queue(name) // it is listed
		own.Fallback, own.Outbox = spools(whole)
		kept.Queues[name] = own
	}
	return kept
}
