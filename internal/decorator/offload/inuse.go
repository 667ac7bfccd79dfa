package offload

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// pageTimeout allows for a page that takes a look at a whole dead-letter queue.
const pageTimeout = 2 * time.Minute

// InUse returns the names of the blobs of all unfinished tasks that a broker's
// driver can list.
func InUse(ctx context.Context, driver adapters.Driver) ([]string, error) {
	statuses := driver.Capabilities().Lists
	if slices.Contains(statuses, adapters.Waiting) {
		statuses = []adapters.Status{""} // in one listing, a task that changes its status is not missed
	}
	var names blobNames
	for _, status := range statuses {
		query := adapters.Query{Status: status, Limit: adapters.MaxPage}
		for more := true; more; {
			page, err := listPage(ctx, adapters.Inspect(driver), query)
			if err != nil {
				return nil, err
			}
			for _, task := range page.Tasks {
				if task.Status != adapters.Finished {
					names.add(task.Message)
				}
			}
			query.Cursor, more = page.Next, page.Next != ""
		}
	}
	return names, nil
}

func listPage(ctx context.Context, inspector adapters.Inspector, query adapters.Query) (adapters.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	return inspector.List(ctx, query)
}
