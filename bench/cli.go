package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/bench/internal/systems"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const slmqProgram = buildDir + "/slmq"

// buildSlmq builds the command line, if a contest runs it.
func buildSlmq(contests []*contest) error {
	if !slices.ContainsFunc(contests, func(c *contest) bool { return c.cli }) {
		return nil
	}
	if output, err := exec.Command("go", "build", "-C", "..", "-o", "bench/"+slmqProgram, "./cmd/slmq").CombinedOutput(); err != nil {
		return fmt.Errorf("building slmq: %w\n%s", err, output)
	}
	return nil
}

// slmq returns a run of the command line on the trial's queue.
func (t *trial) slmq(verb string, args ...string) *exec.Cmd {
	return t.command(slmqProgram, append([]string{verb, systems.Queue, "--url", systems.URL(t.Broker, t.Address)}, args...)...)
}

// timeCommand measures a program from its start to its exit, as one that does
// the trial's tasks. Its memory is the last reading before the exit.
func (t *trial) timeCommand(cmd *exec.Cmd) (figures, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	serversBefore, began := t.serverCPU(), time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	var peak int64
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-tick:
			peak = max(peak, load.PeakMemory(cmd.Process.Pid))
		case err := <-exited:
			if err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
			}
			measured := throughput(t.Tasks, time.Since(began).Seconds())
			measured[memory] = float64(peak) / 1e6
			measured.addCPU(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), t.serverCPU()-serversBefore, t.Tasks)
			return measured, nil
		}
	}
}

func (t *trial) expectQueued(want int) error {
	system, err := systems.OpenSlmq(t.Spec)
	if err != nil {
		return err
	}
	defer system.Close()
	return load.ExpectLeft(t.ctx, system, want)
}

func inspect(t *trial) (figures, error) {
	page := []string{"--limit", "50"}
	if t.Broker == beanstalkd { // it lists nothing else
		page = append(page, "--status", "failed")
	}
	stats, err1 := t.timeCommand(t.slmq("stats"))
	list, err2 := t.timeCommand(t.slmq("list", page...))
	return figures{statsTime: stats[seconds] * 1e3, listTime: list[seconds] * 1e3}, cmp.Or(err1, err2)
}

func startUp(t *trial) (figures, error) {
	times, total := make([]float64, t.Tasks), 0.0
	for i := range times {
		run, err := t.timeCommand(t.slmq("push", systems.Job, "{}"))
		if err != nil {
			return nil, err
		}
		times[i], total = run[seconds]*1e3, total+run[seconds]
	}
	return figures{latency: median(times), seconds: total}, t.expectQueued(t.Tasks)
}

func pushFile(t *trial) (figures, error) {
	file, err := os.Create(filepath.Join(t.host.TempDir(), "tasks.jsonl"))
	if err != nil {
		return nil, err
	}
	lines, letter := bufio.NewWriter(file), t.Letters()
	for id := range t.Tasks {
		_ = systems.WriteTasks(lines, letter(id)) // Flush reports it
	}
	if err := cmp.Or(lines.Flush(), file.Close()); err != nil {
		return nil, err
	}
	measured, err := t.timeCommand(t.slmq("push", "--file", file.Name()))
	return measured, cmp.Or(err, t.expectQueued(t.Tasks))
}

// commandJobs gives slmq and xargs the same command, which adds a byte to a file.
func commandJobs(t *trial) (measured figures, err error) {
	marks := filepath.Join(t.host.TempDir(), "marks")
	command := []string{"sh", "-c", `echo >> "$0"`, marks}
	if t.System == slmq {
		measured, err = t.workWith(append([]string{"--"}, command...)...)
	} else {
		cmd := t.command("xargs", append([]string{"-n", "1", "-P", strconv.Itoa(t.Concurrency)}, command...)...)
		cmd.Stdin = strings.NewReader(strings.Repeat("task\n", t.Tasks))
		measured, err = t.timeCommand(cmd)
	}
	if err != nil {
		return nil, err
	}
	ran, err := os.ReadFile(marks)
	if err == nil && len(ran) != t.Tasks {
		err = fmt.Errorf("%d commands ran, not %d", len(ran), t.Tasks)
	}
	return measured, err
}

func httpJobs(t *trial) (figures, error) {
	job := load.NewJob(t.Spec)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var letter load.Letter
		if json.NewDecoder(r.Body).Decode(&letter) != nil || job.Run(letter) != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	measured, err := t.workWith("--http", server.URL)
	server.Close()
	return measured, cmp.Or(err, job.Ran.Check(t.Tasks))
}

// warmJobs gives slmq warm processes, and BullMQ its sandboxed ones.
func warmJobs(t *trial) (figures, error) {
	if t.System != slmq || !t.Warm {
		return withoutCPU(drain(t)) // BullMQ's would leave out its child processes
	}
	marks := filepath.Join(t.host.TempDir(), "marks")
	measured, err := t.workWith("--warm", "--", "node", "warm.js", marks)
	if err != nil {
		return nil, err
	}
	ids, err := os.ReadFile(marks)
	if err != nil {
		return nil, err
	}
	ran := load.NewSet(t.Tasks)
	for field := range strings.FieldsSeq(string(ids)) {
		id, err := strconv.Atoi(field)
		if err != nil {
			return nil, err
		}
		ran.Add(id)
	}
	return withoutCPU(measured, ran.Check(t.Tasks))
}

// pushServed counts "slmq serve" among the servers.
func pushServed(t *trial) (figures, error) {
	if t.Served {
		program, err := filepath.Abs(slmqProgram)
		if err != nil {
			return nil, err
		}
		api := testserver.Start(t.host, program, func(port string) []string {
			return []string{"serve", "--url", systems.URL(t.Broker, t.Address), "--listen", "127.0.0.1:" + port}
		})
		t.API, t.servers = api.Addr, append(t.servers, api)
	}
	return push(t)
}

func (t *trial) workWith(job ...string) (figures, error) {
	if _, err := t.fill(); err != nil {
		return nil, err
	}
	measured, err := t.timeCommand(t.slmq("work", append([]string{"--until-empty", "--concurrency", strconv.Itoa(t.Concurrency)}, job...)...))
	return measured, cmp.Or(err, t.expectQueued(0))
}
