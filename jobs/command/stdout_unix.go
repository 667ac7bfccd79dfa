//go:build unix

package command

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A pipe holds pipeSize bytes, unless a program enlarges it, up to maxPipeSize.
const (
	pipeSize    = 64 << 10
	maxPipeSize = 1 << 20
)

// connectStdout sends the command's output to a stream. Once the command has ended,
// flush waits until all that it wrote is there.
//
// A file or a terminal is handed to the command as it is. A pipe or a socket is not,
// since SIGPIPE would kill the command if its reader died: the output goes through
// this process, which drops what it cannot write.
func connectStdout(cmd *exec.Cmd, stream io.Writer) (flush func(context.Context), err error) {
	file, isFile := stream.(*os.File)
	switch {
	case stream == nil || isFile && !isPipe(file):
		cmd.Stdout = stream
		return func(context.Context) {}, nil
	case !isFile:
		cmd.Stdout = lossy{stream}
		return func(context.Context) {}, nil
	}
	cmd.Stdout, flush, err = pipeTo(stream)
	return flush, err
}

// pipeTo returns a pipe for a command to write to. Once the command has ended, flush
// closes it, and waits until all that the command wrote is in the stream.
func pipeTo(stream io.Writer) (writer *os.File, flush func(context.Context), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	flushed := make(chan struct{})
	go func() {
		defer reader.Close()
		buffer := make([]byte, pipeSize)
		forward(stream, reader, buffer) // until flush interrupts it
		_ = reader.SetReadDeadline(time.Time{})
		forwardBuffered(stream, reader, buffer)
		close(flushed)
		forward(stream, reader, buffer) // for any process that the command has left running
	}()
	return writer, func(ctx context.Context) {
		_ = reader.SetReadDeadline(time.Now())
		writer.Close()
		select {
		case <-flushed:
		case <-ctx.Done():
		}
	}, nil
}

// lossy hides a writer's errors from os/exec, which would close the command's pipe.
type lossy struct{ stream io.Writer }

func (l lossy) Write(data []byte) (int, error) {
	_, _ = l.stream.Write(data)
	return len(data), nil
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

// forward copies until the pipe ends, or its deadline passes.
func forward(stream io.Writer, pipe *os.File, buffer []byte) {
	for {
		n, err := pipe.Read(buffer)
		if err != nil {
			return
		}
		_, _ = stream.Write(buffer[:n])
	}
}

// forwardBuffered copies what is in the pipe now, and waits for no more.
func forwardBuffered(stream io.Writer, pipe *os.File, buffer []byte) {
	conn, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Control(func(fd uintptr) {
		for copied := 0; copied < maxPipeSize; {
			n, _ := syscall.Read(int(fd), buffer) // os.Pipe has made it non-blocking
			if n <= 0 {
				return
			}
			_, _ = stream.Write(buffer[:n])
			copied += n
		}
	})
}
