package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

// console is standard error. At a terminal its last line can hold a progress bar,
// which makes way for whatever else is written.
type console struct {
	file     *os.File
	terminal bool

	mu      sync.Mutex
	drawn   bool
	midLine bool // drawing now would erase the start of someone's line
}

func newConsole(file *os.File) *console {
	return &console{file: file, terminal: isTerminal(file) && os.Getenv("TERM") != "dumb"}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (c *console) Write(data []byte) (int, error) { return beside{c, c.file}.Write(data) }

// share returns a writer to a file that may be the same terminal.
func (c *console) share(file *os.File) io.Writer {
	if c.terminal && isTerminal(file) {
		return beside{c, file}
	}
	return file
}

type beside struct {
	console *console
	file    *os.File
}

func (b beside) Write(data []byte) (int, error) {
	c := b.console
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	if len(data) > 0 {
		c.midLine = data[len(data)-1] != '\n'
	}
	return b.file.Write(data)
}

const eraseLine = "\r\x1b[K"

func (c *console) erase() {
	if c.drawn {
		fmt.Fprint(c.file, eraseLine)
		c.drawn = false
	}
}

// gauge tells how far some work is. A negative fraction is unknown.
type gauge func(ctx context.Context) (fraction float64, label string)

// showProgress draws a bar until hide is called. Short work gets none.
func (c *console) showProgress(ctx context.Context, read gauge) (hide func()) {
	if !c.terminal {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for pause := 500 * time.Millisecond; backoff.Sleep(ctx, pause); pause = 250 * time.Millisecond {
			c.draw(read(ctx))
		}
	})
	return func() {
		cancel()
		drawing.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.erase()
	}
}

func (c *console) draw(fraction float64, label string) {
	if fraction >= 0 {
		label = bar(fraction, 24) + " " + label
	}
	line := []rune(label)
	if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)] // a line that wraps cannot be erased
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.midLine {
		fmt.Fprint(c.file, eraseLine+string(line))
		c.drawn = true
	}
}

func bar(fraction float64, width int) string {
	fraction = min(fraction, 1)
	full := int(fraction * float64(width))
	return fmt.Sprintf("%s%s %4s", strings.Repeat("█", full), strings.Repeat("░", width-full), percent(fraction))
}

// percent rounds down, so that only finished work shows 100%.
func percent(fraction float64) string { return fmt.Sprintf("%d%%", int(fraction*100+1e-9)) }
