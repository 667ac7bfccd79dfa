package command

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/slmq"
)

// watchProgress gives the command a pipe for its progress, and reads that until
// stop is called.
func watchProgress(ctx context.Context, cmd *exec.Cmd) (stop func(), err error) {
	run := slmq.Current(ctx)
	if run == nil || runtime.GOOS == "windows" { // where a process inherits no further descriptors
		return func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	passFile(cmd, "SLMQ_PROGRESS_FD", writer)

	var reading sync.WaitGroup
	reading.Go(func() { readProgress(reader, run) })
	return func() {
		writer.Close()
		reader.Close()
		reading.Wait()
	}, nil
}

func readProgress(pipe io.Reader, run *slmq.Run) {
	warned := false
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		fraction, err := parseProgress(lines.Text())
		if err == nil {
			err = run.SetProgress(fraction)
		}
		if err != nil && !warned {
			warned = true
			run.Logger().Warn("the command's progress is ignored", zap.Error(err))
		}
	}
	_, _ = io.Copy(io.Discard, pipe) // after an endless line, the command must still not block
}

// parseProgress reads 0.25, 25% or 1/4.
func parseProgress(line string) (float64, error) {
	part, whole, divided := strings.Cut(strings.Replace(line, "%", "/100", 1), "/")
	if !divided {
		whole = "1"
	}
	fraction := parseNumber(part) / parseNumber(whole)
	if fraction >= 0 && fraction <= 1 {
		return fraction, nil
	}
	return 0, fmt.Errorf("%.40q is not from 0 to 1; write a line such as 0.25, 25%% or 1/4", line)
}

func parseNumber(text string) float64 {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return math.NaN()
	}
	return n
}
