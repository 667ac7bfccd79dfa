package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/bench/internal/systems"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// result is a line of the results file.
type result struct {
	Run     time.Time `json:"run"`
	Round   int       `json:"round"`
	Case    string    `json:"case"`
	Broker  string    `json:"broker"`
	System  string    `json:"system"`
	Tasks   int       `json:"tasks"`
	Figures figures   `json:"figures,omitempty"`
	Error   string    `json:"error,omitempty"`
}

// trial is one measurement, with servers of its own.
type trial struct {
	load.Spec
	ctx       context.Context
	host      *host
	roundTrip time.Duration
	servers   []*testserver.Server
}

// serverCPU returns the processor time that the trial's servers have used so far.
func (t *trial) serverCPU() (total time.Duration) {
	for _, server := range t.servers {
		total += load.FamilyCPU(server.PID())
	}
	return total
}

// measure runs a trial, and notes its figures in the contest and the result.
func (o options) measure(ctx context.Context, c *contest, r *result) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, errors.New("it took longer than -timeout"))
	t := &trial{Spec: o.spec(c, r.System), ctx: ctx, host: &host{}, roundTrip: c.roundTrip}
	defer t.host.close()
	defer cancel()
	t.Address = t.serve(t.Broker)
	if t.Broker == beanstalkd && t.StoredIn != "" {
		t.Store = systems.URL(t.StoredIn, t.serve(t.StoredIn))
	}
	t.Database = t.Address
	if t.Outbox {
		t.Database = t.serve(postgres)
	}
	if t.Offloaded {
		t.Blobs = t.host.TempDir()
	}

	label := fmt.Sprintf("round %d  %-12s %-10s %-12s", r.Round, r.Case, r.Broker, r.System)
	r.Tasks = t.Tasks
	if r.Figures, err = c.measure(t); err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		r.Figures, r.Error = nil, err.Error()
		log.Println(label, "FAILED:", err)
		return fmt.Errorf("%s failed: %w", label, err)
	}
	c.figures[r.System] = append(c.figures[r.System], r.Figures)
	var shown []string
	for _, row := range c.rows {
		if value, ok := r.Figures[row.metric]; ok {
			shown = append(shown, row.metric.show(value))
		}
	}
	if r.Figures[totalCPU] > 0 {
		shown = append(shown, "CPU "+showCPU(r.Figures[clientCPU], r.Figures[serverCPU]))
	}
	log.Printf("%s %s  (%d tasks, %.2f s)", label, strings.Join(shown, ", "), r.Tasks, r.Figures[seconds])
	return nil
}

func (o options) spec(c *contest, system string) load.Spec {
	spec := c.load
	spec.System, spec.Broker, spec.Bytes = system, c.broker, cmp.Or(spec.Bytes, 200)
	tasks := c.tasks[system]
	if !slices.Contains(peers[c.broker], system) {
		tasks = c.tasks[c.broker]
	} else if own, ok := c.tasks[system+" on "+c.broker]; ok {
		tasks = own
	}
	if tasks = cmp.Or(tasks, c.tasks[""]); tasks > 0 {
		spec.Tasks = max(int(float64(tasks)*o.scale), 10)
	}
	spec.WarmUp = int(4000 * min(o.scale, 1))
	spec.Backlog = int(float64(spec.Backlog) * o.scale)
	spec.HeldKeys = int(float64(spec.HeldKeys) * o.scale)
	spec.Idle = time.Duration(float64(spec.Idle) * o.scale)
	switch system {
	case slmq:
		spec.Profile = o.profile
	case plain:
		spec.System, spec.Features = slmq, load.Features{}
	}
	return spec
}

// serve returns the address of a new, empty broker. Redis and beanstalkd do not persist.
func (t *trial) serve(broker string) string {
	var server *testserver.Server
	switch broker {
	case sqlite:
		return filepath.Join(t.host.TempDir(), "queue.db")
	case redis:
		server = testserver.Redis(t.host)
	case postgres:
		server = testserver.Postgres(t.host)
	case beanstalkd:
		largest := "2097152"
		if t.Offloaded {
			largest = "65535"
		}
		server = testserver.Beanstalkd(t.host, "-z", largest)
	}
	t.servers = append(t.servers, server)
	return server.Addr
}

// host is as much of a test as package testserver needs.
type host struct {
	testing.TB
	cleanups []func()
}

func (h *host) Helper()                           {}
func (h *host) Cleanup(f func())                  { h.cleanups = append(h.cleanups, f) }
func (h *host) Skipf(format string, args ...any)  { h.Fatalf(format, args...) }
func (h *host) Fatalf(format string, args ...any) { h.Fatal(fmt.Sprintf(format, args...)) }

func (h *host) Fatal(args ...any) {
	h.close()
	log.Fatal(args...)
}

func (h *host) TempDir() string {
	dir, err := os.MkdirTemp(buildDir, "trial")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		h.Fatal(err)
	}
	h.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (h *host) close() {
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
}
