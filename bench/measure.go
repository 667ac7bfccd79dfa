package main

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/bench/internal/systems"
)

// push times the pushes of one process, which checks that all arrived.
func push(t *trial) (figures, error) { return t.pushed(t.Spec) }

func (t *trial) pushed(spec load.Spec) (figures, error) {
	p, err := t.start(spec)
	if err != nil {
		return nil, err
	}
	report, err := p.finish()
	if err != nil {
		return nil, err
	}
	measured := figures{}
	measured.addReport(report, spec.Tasks+2*spec.Backlog)
	return measured, nil
}

// fill queues the tasks in the system's quickest way.
func (t *trial) fill() (figures, error) {
	spec := t.Spec
	spec.Profile, spec.WarmUp, spec.Concurrency, spec.Batch = "", 0, 1, min(1000, (8<<20)/spec.Bytes)
	if spec.Tree > 0 {
		spec.Batch = max(spec.Batch, spec.Tree)
	} else if spec.System != slmq && !slices.Contains(bulkPeers[spec.Broker], spec.System) {
		spec.Concurrency, spec.Batch = 64, 0
	}
	return t.pushed(spec)
}

// drain fills a queue in one process, and works it in another.
func drain(t *trial) (figures, error) {
	return t.afterFill(work)
}

// inspectAndDrain first times the commands that look at the full queue.
func inspectAndDrain(t *trial) (figures, error) {
	return t.afterFill(inspect, work)
}

func (t *trial) afterFill(steps ...func(*trial) (figures, error)) (figures, error) {
	filled, err := t.fill()
	if err != nil {
		return nil, err
	}
	if t.Delayed {
		time.Sleep(2 * load.LongestDelay) // some brokers round delays up to seconds
	}
	all := figures{fillRate: filled[rate]}
	for _, step := range steps {
		measured, err := step(t)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, measured)
	}
	return all, nil
}

// work starts the workers together, and checks that each task ran on one.
func work(t *trial) (figures, error) {
	spec, measured := t.Spec, figures{}
	spec.Work = true
	if t.roundTrip > 0 {
		spec.Address = t.distant(spec.Address)
		measured[roundTrip] = t.timeRoundTrip()
	}
	if t.Snapshot {
		release, err := systems.HoldSnapshot(t.ctx, t.Address)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	workers := make([]*process, max(spec.Processes, 1))
	for i := range workers {
		var err error
		if workers[i], err = t.start(spec); err != nil {
			return nil, err
		}
		spec.Profile = ""
	}
	for _, worker := range workers {
		worker.release()
	}
	all := report{Report: load.Report{Ran: load.NewSet(t.Tasks)}}
	for _, worker := range workers {
		r, err := worker.finish()
		if err != nil {
			return nil, err
		}
		// Each ends only once the broker has the acknowledgements of all.
		all.Start, all.End = min(cmp.Or(all.Start, r.Start), r.Start), min(cmp.Or(all.End, r.End), r.End)
		all.CPU, all.Peak, all.EarlyPeak = all.CPU+r.CPU, all.Peak+r.Peak, all.EarlyPeak+r.EarlyPeak
		all.serverCPU = cmp.Or(all.serverCPU, r.serverCPU)
		all.Ran.Merge(r.Ran)
	}
	measured.addReport(all, t.Tasks)
	return measured, all.Ran.Check(t.Tasks)
}

// tick times the tasks of schedules that all tick in the same second, from that second on.
func tick(t *trial) (figures, error) {
	t.Tick = time.Now().Truncate(time.Second).Add(5 * time.Second)
	return withoutCPU(work(t)) // the servers' would include the wait
}

func withoutCPU(measured figures, err error) (figures, error) {
	delete(measured, clientCPU)
	delete(measured, serverCPU)
	delete(measured, totalCPU)
	return measured, err
}

// spool times pushes while the broker is down, and then their forwarding.
func spool(t *trial) (figures, error) {
	if !t.Spooled {
		return push(t)
	}
	t.Spool = filepath.Join(t.host.TempDir(), "spool.db")
	broker := t.servers[0]
	broker.Kill()
	t.servers = nil
	measured, err := push(t)
	if err != nil {
		return nil, err
	}
	broker.Restart()
	began := time.Now()
	forwarder, err := systems.OpenSlmq(t.Spec)
	if err != nil {
		return nil, err
	}
	defer forwarder.Close()
	err = load.AwaitLeft(t.ctx, forwarder, t.Tasks)
	measured[forwardRate] = float64(t.Tasks) / time.Since(began).Seconds()
	return measured, cmp.Or(err, load.ExpectLeft(t.ctx, forwarder, t.Tasks))
}

// wake times single pushes from one process to an idle worker in another.
func wake(t *trial) (figures, error) {
	working, pushing := t.Spec, t.Spec
	working.Work, pushing.Concurrency, pushing.Profile = true, 1, ""
	worker, err := t.start(working)
	if err != nil {
		return nil, err
	}
	worker.release()
	pushed, err := t.pushed(pushing)
	if err != nil {
		return nil, err
	}
	report, err := worker.finish()
	if err != nil {
		return nil, err
	}
	return figures{latency: float64(median(report.Waits)) / 1e3, seconds: pushed[seconds]}, report.Ran.Check(t.Tasks)
}
