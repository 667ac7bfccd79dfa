package protocol

import (
	"bytes"
	"context"
	"errors"

	"github.com/slmq/go-slmq/slmq"
)

// MaxResult is the most bytes that are kept of what a job writes as its result: the limit of
// [slmq.Run.SetResult], with room for the white space around JSON.
const MaxResult = 65 << 10

// SetResult saves what a job has written as its result. JSON loses the white space around it, such as the
// newline of an echo, and other bytes stay as they are. Nothing, or null, needs no store.
func SetResult(ctx context.Context, written []byte) error {
	if len(written) > MaxResult {
		return errors.New("the result is over the limit of 64 KiB; store it elsewhere and save a reference")
	}
	if asJSON, _ := jsonOrBytes(written); asJSON != nil {
		written = bytes.TrimSpace(written)
	}
	run := slmq.Current(ctx)
	if run == nil || len(written) == 0 || string(written) == "null" {
		return nil
	}
	return run.SetResult(written)
}
