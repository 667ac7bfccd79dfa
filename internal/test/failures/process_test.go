//go:build unix

package failures

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// process is a running app.
type process struct {
	*testapp.Process
	site *site
	name string
}

// setting changes an app before it starts.
type setting func(*app)

// named lets an order single the process out. Names are unique within a site.
func named(name string) setting { return func(a *app) { a.Name = name } }

func concurrency(n int) setting { return func(a *app) { a.Config.Defaults.Concurrency = n } }

func working(queues ...string) setting { return func(a *app) { a.Queues = queues } }

func (s *site) through(proxy *testserver.Proxy) setting {
	return func(a *app) { a.Config.URL = s.urlAt(proxy.Addr) }
}

// worker starts a worker on the site's queue, and waits until it works.
func (s *site) worker(settings ...setting) *process {
	s.Helper()
	return s.launch(append([]setting{working(s.queue)}, settings...)...).awaitReady()
}

// producer starts a producer, and does not wait for its pushes.
func (s *site) producer(pushes []push, settings ...setting) *process {
	s.Helper()
	return s.launch(append(settings, func(a *app) { a.Pushes = pushes })...)
}

// command starts the command line on the site's broker.
func (s *site) command(args ...string) *process {
	s.Helper()
	if s.config.Store != "" {
		args = append(args, "--store", s.config.Store)
	}
	return s.launch(func(a *app) { a.Args = append(args, "--url", s.config.URL) })
}

// output waits for the process to succeed, and returns all that it wrote.
func (p *process) output() string {
	p.site.Helper()
	if status := p.status(); status != 0 {
		p.site.Fatalf("%s exited with status %d", p.name, status)
	}
	return p.Log()
}

func (s *site) launch(settings ...setting) *process {
	s.Helper()
	s.launched++
	a := &app{Name: fmt.Sprint("process-", s.launched), Dir: s.dir, Config: s.config}
	for _, set := range settings {
		set(a)
	}
	p := &process{Process: testapp.Start(s, filepath.Join(s.dir, a.Name), a, nil), site: s, name: a.Name}
	s.Cleanup(p.cleanUp)
	return p
}

func (p *process) cleanUp() {
	p.Kill()
	// A status of -1 is a signal's. Others mean an error, a panic or a data race.
	if status := p.status(); status > 0 && status != crashStatus {
		p.site.Errorf("%s exited with status %d", p.name, status)
	}
	if p.site.Failed() {
		p.site.Logf("the log of %s ends:\n%s", p.name, strings.ToValidUTF8(p.Tail(), ""))
	}
}

func (p *process) awaitReady() *process {
	p.site.Helper()
	p.site.eventually(p.name+" to be ready", func() bool {
		exited, isReady := p.Exited(), len(p.site.journal(ready).by(p)) > 0
		if exited && !isReady {
			p.site.Fatalf("%s exited before it was ready", p.name)
		}
		return isReady
	})
	return p
}

func (p *process) status() int {
	p.site.Helper()
	p.site.eventually(p.name+" to exit", p.Exited)
	return p.Status()
}

// stop sends SIGTERM, and expects a clean exit.
func (p *process) stop() {
	p.site.Helper()
	p.Signal(syscall.SIGTERM)
	expect.Equal(p.site, "the exit status of "+p.name, p.status(), 0)
}

// freeze sends SIGSTOP. A process that is frozen while it writes to SQLite keeps
// all others from writing, so freeze looks for a moment at which it does not.
func (p *process) freeze() {
	p.site.Helper()
	p.site.eventually(p.name+" to freeze outside a write", func() bool {
		p.Signal(syscall.SIGSTOP)
		store := p.site.backend(p.site.queue).Store
		if store == nil {
			return true
		}
		time.Sleep(50 * time.Millisecond) // the signal takes a moment to arrive
		ctx, cancel := context.WithTimeout(p.site.Context(), time.Second)
		defer cancel()
		if store.Commit(ctx, []adapters.Txn{{Part: "probe", Writes: []adapters.Write{{Name: "probe", Delete: true}}}}) == nil {
			return true
		}
		p.thaw()
		return false
	})
}

func (p *process) thaw() { p.Signal(syscall.SIGCONT) }

func (p *process) vitals() vitals {
	p.site.Helper()
	before := len(p.site.journal(measured).by(p))
	p.Signal(syscall.SIGUSR1)
	p.site.eventually("the vitals of "+p.name, func() bool { return len(p.site.journal(measured).by(p)) > before })
	return p.site.journal(measured).by(p)[before].Vitals
}

// logged counts the lines of the log that hold all the texts.
func (p *process) logged(texts ...string) (n int) {
lines:
	for line := range strings.Lines(p.Log()) {
		for _, text := range texts {
			if !strings.Contains(line, text) {
				continue lines
			}
		}
		n++
	}
	return n
}

func (p *process) awaitLog(texts ...string) {
	p.site.Helper()
	p.site.eventually(fmt.Sprintf("%s to log %q", p.name, texts), func() bool { return p.logged(texts...) > 0 })
}
