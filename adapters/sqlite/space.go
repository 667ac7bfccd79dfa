package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// maxReserve is the room that pushes leave on a disk of any ordinary size. Running
// or deleting a task is a write too, so a queue that took the last byte could never
// be emptied.
const maxReserve = 32 << 20

// maxPageSize is the largest that SQLite allows.
const maxPageSize = 64 << 10

var errLowSpace = errors.New("the disk is nearly full")

// diskSpace is in bytes. It is zero if the system does not tell.
type diskSpace struct{ total, available int64 }

// checkSpace fails a transaction that is about to commit, if it leaves too little
// room. A push must leave the whole reserve, to which the file's free pages count.
// No write may grow the file into the last quarter of it, which the log needs.
func (db *database) checkSpace(c *conn, pagesBefore int64, push bool) {
	pages := c.number(`PRAGMA page_count`)
	grew := pages > pagesBefore
	if c.err != nil || !push && !grew {
		return
	}
	realPath := db.files.Load().realPath
	disk := db.space(filepath.Dir(realPath))
	if disk.total == 0 || disk.available-pages*maxPageSize >= maxReserve {
		return // there is room even if no page has reached the file
	}
	info, err := os.Stat(realPath)
	if err != nil {
		return
	}

	pageSize := c.number(`PRAGMA page_size`)
	onlyInLog := max(pages*pageSize-info.Size(), 0) // the file grows by this at the next checkpoint
	spare := disk.available - onlyInLog
	reusable := c.number(`PRAGMA freelist_count`) * pageSize
	reserve := min(maxReserve, disk.total/4)
	if c.err == nil && (push && spare+reusable < reserve || grew && spare < reserve/4) {
		c.err = fmt.Errorf("%w, and the last %s are kept for running and deleting tasks: free some space, or purge tasks",
			errLowSpace, humanize.IBytes(uint64(reserve)))
	}
}
