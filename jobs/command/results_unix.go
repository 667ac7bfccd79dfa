//go:build unix

package command

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/jobs/internal/protocol"
)

// Results travel through pipes and never through files, since those of an encrypted queue must stay off the disk.

// passGraph lets the command read the results that its graph gives it, until stop is called.
// An error from stop is the task's, however the command has ended.
func passGraph(ctx context.Context, cmd *exec.Cmd) (stop func() error, err error) {
	graph, err := protocol.ReadGraph(ctx, protocol.MaxGraph)
	if errors.Is(err, protocol.ErrGraphTooLarge) {
		return passRefusal(cmd, err)
	}
	if err != nil {
		return nil, err
	}
	encoded, err := codec.JSON{}.Marshal(graph)
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	passFile(cmd, "SLMQ_GRAPH_FD", reader)
	go func() {
		defer writer.Close()
		_, _ = writer.Write(append(encoded, '\n')) // the command need not read it
	}()
	return func() error {
		reader.Close()
		writer.Close()
		return nil
	}, nil
}

// passRefusal gives the command an error's text in place of the results, and stop returns the error if the
// command has read any of it. So a command that has no use for the results does not fail for their size.
func passRefusal(cmd *exec.Cmd, refusal error) (stop func() error, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	passFile(cmd, "SLMQ_GRAPH_FD", reader)
	written, _ := writer.WriteString(refusal.Error() + "\n") // an empty pipe has room for it
	writer.Close()
	return sync.OnceValue(func() error {
		defer reader.Close()
		if unread, _ := io.ReadAll(reader); len(unread) < written {
			return refusal
		}
		return nil
	}), nil
}

// watchResult gives the command a pipe for its result. Once the command has ended, collect returns what it wrote.
func watchResult(ctx context.Context, cmd *exec.Cmd) (collect func() []byte, err error) {
	var result resultBuffer
	writer, flush, err := pipeTo(&result)
	if err != nil {
		return nil, err
	}
	passFile(cmd, "SLMQ_RESULT_FD", writer)
	return sync.OnceValue(func() []byte {
		flush(context.WithoutCancel(ctx)) // a write to memory does not block
		return result.bytes()
	}), nil
}

// resultBuffer keeps enough to tell that a result is too long, and drops the rest.
// A process that the command has left running may still write to it.
type resultBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *resultBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data) <= protocol.MaxResult {
		b.data = append(b.data, data...)
	}
	return len(data), nil
}

func (b *resultBuffer) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data
}
