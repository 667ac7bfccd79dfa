package slmq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/rs/xid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/dag"
	"github.com/slmq/go-slmq/internal/support/listen"
	"github.com/slmq/go-slmq/internal/support/prepared"
	"github.com/slmq/go-slmq/internal/text/codec"
)

// composer turns one task, with its tree, into a message that its queue can honour.
type composer struct {
	pusher *Pusher
	ctx    context.Context // of the Push events; nil if the task is only checked
	home   *route          // the root's queue
	size   int

	dependencies int
	inherited    map[string]string // the root's metadata that every task of the tree gets
}

func (c *composer) root(task Task, queue string) (*route, adapters.Message, error) {
	if p, ok := task.payload.(prepared.Task); ok {
		return c.preparedRoot(p, task.options, queue)
	}
	r, s, err := c.settings(task, queue)
	var m adapters.Message
	if err == nil {
		err = s.refuseSiblings()
	}
	if err == nil {
		m, err = c.compose(task, r, s, 1)
	}
	if err == nil && c.size > adapters.MaxChain {
		err = dag.CheckChains(m.Plan, false)
	}
	if err != nil {
		return nil, m, pushError(task.job, queue, err)
	}
	return r, m, nil
}

func (c *composer) compose(task Task, r *route, s *settings, depth int) (m adapters.Message, err error) {
	if c.size++; c.size > adapters.MaxTreeSize {
		return m, treeLimitError{fmt.Errorf("the tree has more than %d tasks; split it", adapters.MaxTreeSize)}
	}
	if depth > adapters.MaxTreeDepth {
		return m, treeLimitError{fmt.Errorf("the tree is more than %d levels deep; split it", adapters.MaxTreeDepth)}
	}
	c.home = cmp.Or(c.home, r)

	m = s.message(task.job)
	if depth == 1 {
		m.ID, c.inherited = xid.New().String(), inheritable(m.Metadata)
	} else {
		m.Metadata = inherit(m.Metadata, c.inherited)
	}
	if m.Payload, err = c.payload(task, r, s.planned() || depth > 1); err != nil {
		return m, err
	}
	if err := c.emitPush(r, &m); err != nil {
		return m, err
	}
	if err := cmp.Or(checkMetadata(m.Metadata), r.checkDebounce(s, depth), r.honours(s, &m)); err != nil {
		return m, err
	}
	if s.planned() {
		m.Plan, err = c.plan(s, r.name, depth)
	}
	return m, err
}

// emitPush lets listeners refuse a task, or add to its metadata.
func (c *composer) emitPush(r *route, m *adapters.Message) error {
	if c.ctx == nil || !r.bus.Push.Heard() {
		return nil
	}
	event := &events.Push{Task: r.describe(m)}
	if event.Metadata == nil {
		event.Metadata = map[string]string{}
	}
	if err := listen.EmitOrFail(c.ctx, &r.bus.Push, event, c.pusher.config.Logger); err != nil {
		return err
	}
	m.Metadata = event.Metadata
	return event.Err()
}

// settings sums the options of a task, and finds its queue.
func (c *composer) settings(task Task, queue string) (*route, *settings, error) {
	if err := checkName("job name", task.job); err != nil {
		return nil, nil, err
	}
	name := task.job // as the configuration knows it, if this is an alias
	if job, ok := c.pusher.jobs[task.job]; ok && !task.typed {
		name, task.aliases, task.defaults = job.name, job.aliases, job.options
	}
	s := resolve(task.options)
	if s.backoffFunc != nil || s.limit != nil || s.aliases != nil || s.hasBatch() {
		return nil, nil, adapters.Unsupported("BackoffFunc, Limit, Aliases, BatchSize and BatchWait belong on the job's definition, not on a task")
	}
	if s.queue == "" {
		s.add(task.defaults)
	}
	r, err := c.pusher.route(cmp.Or(s.queue, queue))
	if err != nil {
		return nil, nil, err
	}

	if task.job == adapters.GraphJob {
		return r, s, cmp.Or(s.err, s.checkGraph())
	}
	if configured := r.configured(name, task.aliases); len(r.Options)+len(task.defaults)+len(configured) > 0 {
		*s = settings{}
		s.add(r.Options)
		// The worker applies these of the queue's itself, beneath a definition that
		// this process may not know.
		s.attempts, s.retryFor, s.timeout, s.backoff = 0, 0, 0, 0
		s.add(task.defaults)
		s.add(configured)
		s.add(task.options)
	}
	return r, s, s.err
}

func (s *settings) message(job string) adapters.Message {
	return adapters.Message{
		Job:         job,
		Name:        s.name,
		Metadata:    s.metadata,
		Delay:       s.delay,
		Priority:    s.priority,
		Profile:     cmp.Or(s.profile, adapters.DefaultProfile),
		Key:         s.key,
		Group:       s.group,
		Dedup:       s.dedup,
		MaxAttempts: s.attempts,
		RetryFor:    s.retryFor,
		Timeout:     s.timeout,
		Backoff:     s.backoff,
		Awaited:     s.awaited,
	}
}

// payload encodes a task's payload. One that is kept in a store is never offloaded.
func (c *composer) payload(task Task, r *route, stored bool) ([]byte, error) {
	if task.job == adapters.GraphJob {
		return nil, nil
	}
	if raw, ok := task.payload.(RawPayload); ok {
		task.payload = []byte(raw)
	}
	if err := validate(task.payload); err != nil {
		return nil, err
	}
	data, err := r.codec.Marshal(task.payload)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the payload: %w", err)
	}
	limit := adapters.MaxPayload
	if !stored {
		limit = cmp.Or(r.can.MaxPayload, limit)
	}
	if len(data) > limit {
		return nil, &TooLargeError{Size: len(data), Limit: limit, Offloaded: stored || limit > adapters.MaxPayload}
	}
	// A message can outlive the call: a child is sent when its parent ends, and a
	// shared write goes on after a caller has given up. The caller may reuse its bytes by then.
	if c.ctx != nil && mayShareBytes(task.payload, r.codec) {
		data = bytes.Clone(data)
	}
	if job, ok := c.pusher.jobs[task.job]; ok && !task.typed {
		return data, job.vet(task.payload, data, r.codec)
	}
	return data, nil
}

// mayShareBytes tells whether an encoded payload may be the caller's own memory.
func mayShareBytes(payload any, c adapters.Codec) bool {
	switch payload.(type) {
	case []byte, json.RawMessage:
		return true
	}
	_, copies := c.(codec.JSON)
	return !copies
}

// honours refuses what the queue would otherwise ignore.
func (r *route) honours(s *settings, m *adapters.Message) error {
	switch {
	case m.Delay > 0 && !r.can.Delays:
		return adapters.Unsupported("queue %q cannot delay a task; use a queue that can, on a broker and not FIFO", r.name)
	case m.Priority != 0 && !r.can.Priorities:
		return adapters.Unsupported("queue %q has no priorities; use separate queues", r.name)
	case m.Profile != adapters.DefaultProfile && !r.can.Profiles:
		return adapters.Unsupported("queue %q has no profiles; use separate queues", r.name)
	case m.Dedup != "" && !r.can.Ordered:
		return adapters.Unsupported("queue %q has no deduplication ids; use an SQS FIFO queue, or Unique", r.name)
	case m.Group != "" && !r.can.Ordered && !r.can.Tracking:
		return r.needsStore("groups")
	case s.debounce != "" && !r.can.Tracking:
		return r.needsStore("debounced tasks")
	case m.Awaited && !r.can.Records && !r.can.Inline:
		return r.needsStore("results that are kept or waited for")
	case s.planned() && !r.can.Tracking:
		return r.needsStore("children, follow-ups and unique keys")
	}
	return nil
}

func (r *route) needsStore(what string) error {
	return adapters.Unsupported(`%s need a store; set "store" on queue %q to a SQLite, Postgres or Redis URL`, what, r.name)
}

func checkProfile(name string) error {
	if strings.Contains(name, ",") {
		return fmt.Errorf("the profile %.200q has a comma, which separates the profiles that a worker takes", name)
	}
	return checkName("profile", name)
}

// treeLimitError is about a whole tree, so it is not prefixed with the path to
// the task that happened to reach the limit.
type treeLimitError struct{ error }

func (c *composer) plan(s *settings, queue string, depth int) (plan *adapters.Plan, err error) {
	if s.unique != "" && depth > 1 {
		return nil, adapters.Unsupported("only the root of a tree can be unique")
	}
	plan = &adapters.Plan{Unique: s.unique, UniqueFor: s.uniqueFor, Debounce: s.debounce, MaxDelay: s.maxDelay}
	if plan.Children, err = c.children(s.children, queue, depth+1); err != nil {
		return nil, err
	}
	if _, err = dag.Resolve(plan.Children); err != nil {
		return nil, err
	}
	if plan.OnFinished, err = c.followUp(s.onFinished, queue, depth+1); err != nil {
		return nil, err
	}
	if plan.OnFailed, err = c.followUp(s.onFailed, queue, depth+1); err != nil {
		return nil, err
	}
	plan.OnEnded, err = c.followUp(s.onEnded, queue, depth+1)
	return plan, err
}

func (c *composer) followUp(task *Task, queue string, depth int) (*adapters.Node, error) {
	if task == nil {
		return nil, nil
	}
	node, s, err := c.node(*task, queue, depth)
	if err == nil {
		err = s.refuseSiblings()
	}
	return &node, withPath("follow-up", *task, s, err)
}

func (c *composer) children(tasks []Task, queue string, depth int) ([]adapters.Node, error) {
	nodes := make([]adapters.Node, 0, min(len(tasks), adapters.MaxTreeSize))
	for _, task := range tasks {
		node, s, err := c.node(task, queue, depth)
		if err != nil {
			return nil, withPath("child", task, s, err)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// node also returns the task's settings, unless the error is that it could not sum them.
func (c *composer) node(task Task, queue string, depth int) (adapters.Node, *settings, error) {
	r, s, err := c.settings(task, queue)
	if err != nil {
		return adapters.Node{}, s, err
	}
	c.dependencies += len(s.after)
	if c.dependencies > adapters.MaxDependencies {
		return adapters.Node{}, s, treeLimitError{dag.ErrTooManyDependencies}
	}
	m, err := c.compose(task, r, s, depth)
	if err == nil && !c.home.can.Inline && r.Store != c.home.Store {
		err = adapters.Unsupported(`queues %q and %q share a tree, so they need the same "store"`, c.home.name, r.name)
	}
	return adapters.Node{Queue: r.name, Message: m, NotBefore: s.at, After: s.after}, s, err
}

// withPath puts a task before the error of it or of a descendant: by its name, or else by its job.
func withPath(role string, task Task, s *settings, err error) error {
	if _, whole := errors.AsType[treeLimitError](err); whole || err == nil {
		return err
	}
	label := task.job
	if s != nil && s.name != "" {
		label = s.name
	}
	return fmt.Errorf("%s %.200q: %w", role, label, err)
}
