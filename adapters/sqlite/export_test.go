package sqlite

import "github.com/slmq/go-slmq/adapters"

// SimulateDisk makes a broker see a disk of the given size.
func SimulateDisk(b adapters.Broker, total int64, available func() int64) {
	b.(*broker).db.space = func(string) diskSpace { return diskSpace{total: total, available: available()} }
}
