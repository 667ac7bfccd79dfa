package inspect

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/sealing"
)

// decrypting opens the payloads and results that it reads. A missing key is no error: the task is
// then Sealed, and can be seen and mended like any other.
type decrypting struct {
	adapters.Inspector
	queue    string
	keyrings sealing.Keyrings
}

func (d decrypting) Find(ctx context.Context, id string) (adapters.Task, error) {
	task, err := d.Inspector.Find(ctx, id)
	_ = d.keyrings.OpenTask(ctx, d.queue, &task)
	return task, err
}

func (d decrypting) List(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := d.Inspector.List(ctx, query)
	for i := range page.Tasks {
		_ = d.keyrings.OpenTask(ctx, d.queue, &page.Tasks[i])
	}
	return page, err
}
