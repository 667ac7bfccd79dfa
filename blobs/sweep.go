package blobs

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/internal/offload/blobname"
)

// Swept counts what a sweep deleted.
type Swept struct {
	Blobs int
	Bytes int64
}

// Sweep deletes slmq's blobs that are older than an age, and nothing else in the
// store. After an error, the count says how far it got.
//
// Age is all that it goes by, so the age must exceed the life of any task that
// still matters, delayed and buried ones included.
func Sweep(ctx context.Context, store Store, olderThan time.Duration) (Swept, error) {
	var swept Swept
	if olderThan <= 0 {
		return swept, fmt.Errorf("an age of %v would sweep the payloads of waiting tasks: give one that no task reaches", olderThan)
	}
	for blob, err := range store.List(ctx, blobname.Prefix) {
		if err != nil {
			return swept, err
		}
		if blob.Age <= olderThan || !blobname.Ours(blob.Name) {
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
