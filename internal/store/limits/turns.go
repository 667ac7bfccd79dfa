package limits

import (
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// KeyLine returns the name of the line in which a task waits for its key's turn on a fair queue.
// A job with a limit has lines of its own, so that it holds up none of the key's other jobs.
func KeyLine(l *adapters.Limits, t Task, priority int32) string {
	job, key, _ := strings.Cut(t.Lane, "\n")
	if l == nil || l.Jobs[job] == nil {
		job = ""
	}
	return "\n" + strconv.Itoa(int(priority)) + "\t" + t.Profile + "\t" + job + "\t" + key // no lane starts so
}
