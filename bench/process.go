package main

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// process is a measured process; see [load.Run].
type process struct {
	trial         *trial
	cmd           *exec.Cmd
	input         io.Closer // nil once the process is released
	output        *json.Decoder
	serversBefore time.Duration
}

// report adds to a process's own the processor time of the servers, over the same span.
type report struct {
	load.Report
	serverCPU time.Duration
}

// start returns when the process has connected.
func (t *trial) start(spec load.Spec) (*process, error) {
	order, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	cmd := t.command(os.Args[0], "-child", string(order))
	if spec.System == "bullmq" {
		cmd = t.command("node", "bullmq/load.js", string(order))
	}
	input, err1 := cmd.StdinPipe()
	output, err2 := cmd.StdoutPipe()
	if err := cmp.Or(err1, err2, cmd.Start()); err != nil {
		return nil, err
	}
	t.host.Cleanup(func() { _ = cmd.Wait() }) // after a failure, the trial's context has killed it
	p := &process{trial: t, cmd: cmd, input: input, output: json.NewDecoder(output)}
	return p, p.awaitLine()
}

func (p *process) awaitLine() error {
	if err := p.output.Decode(new(string)); err != nil {
		return cmp.Or(p.cmd.Wait(), err)
	}
	return nil
}

// release starts the timed span, unless it has started.
func (p *process) release() {
	if p.input != nil {
		p.serversBefore = p.trial.serverCPU()
		_ = p.input.Close()
		p.input = nil
	}
}

func (p *process) finish() (r report, err error) {
	p.release()
	if err := p.awaitLine(); err != nil {
		return r, err
	}
	r.serverCPU = p.trial.serverCPU() - p.serversBefore
	err = p.output.Decode(&r.Report)
	return r, cmp.Or(p.cmd.Wait(), err)
}

// command returns a program that ends with the trial, if not before.
func (t *trial) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, name, args...)
	cmd.Stderr = os.Stderr
	testserver.DieWithParent(cmd)
	return cmd
}
