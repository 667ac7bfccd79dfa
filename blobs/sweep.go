package blobs

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
)

// Swept counts what a sweep deleted.
type Swept struct {
	Blobs int
	Bytes int64
}

// Sweep deletes slmq's blobs that are older than an age, save those that are named
// as in use, and nothing else in the store. The age of a delayed task's blob counts
// from when the task falls due. After an error, the count says how far it got.
//
// The Sweep method of a queue manager asks the queues which blobs are in use.
func Sweep(ctx context.Context, store Store, olderThan time.Duration, inUse ...string) (Swept, error) {
	var swept Swept
	if olderThan <= 0 {
		return swept, fmt.Errorf("an age of %v would sweep the payloads of waiting tasks: give one that no task reaches", olderThan)
	}
	spared := map[string]bool{}
	for _, name := range inUse {
		spared[name] = true
	}
	for blob, err := range store.List(ctx, blobname.Prefix) {
		if err != nil {
			return swept, err
		}
		if !blobname.Ours(blob.Name) || spared[blob.Name] || blob.Age-blobname.Delay(blob.Name) <= olderThan {
			continue
		}
		if err := store.Delete(ctx, blob.Name); err != nil {
			return swept, err
		}
		if blobname.Valid(blob.Name) {
			swept.Blobs++
			swept.Bytes += blob.Size
		}
	}
	return swept, nil
}
