package sqlite

import (
	"modernc.org/sqlite"

	"github.com/slmq/go-slmq/adapters"
)

// SimulateDisk makes a broker see a disk of the given size.
func SimulateDisk(b adapters.Broker, total int64, available func() int64) {
	b.(*broker).db.space = func(string) diskSpace { return diskSpace{total: total, available: available()} }
}

// PagesRead returns how often an idle broker's connections have fetched a page, from their caches or the file.
// Unlike a count of statements, it shows a statement that scans a table.
func PagesRead(b adapters.Broker) (pages int) {
	for _, slot := range b.(*broker).db.slots {
		if slot.conn != nil {
			hits, _, _ := slot.conn.raw.(sqlite.DBStatus).Status(sqlite.DBStatusCacheHit, false)
			misses, _, _ := slot.conn.raw.(sqlite.DBStatus).Status(sqlite.DBStatusCacheMiss, false)
			pages += hits + misses
		}
	}
	return pages
}
