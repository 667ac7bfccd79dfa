package serve

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/dag"
	"github.com/slmq/go-slmq/internal/support/prepared"
	"github.com/slmq/go-slmq/slmq"
)

// A push with an Idempotency-Key is recorded in its queue's store before anything is sent, and its outcomes
// after. A repeat sends only the lines that are not recorded as pushed.
//
// Some of those may have arrived all the same, if an answer was lost or a server died. So each line is sent with
// a unique key of its own, which the store takes together with the task, and holds whatever becomes of that. A
// line that has a unique or debounce key already is sent under the same id each time instead, which a queue
// ignores while it has that task.

const (
	idempotencyHeader = "Idempotency-Key"
	replayedHeader    = "Idempotent-Replayed"
	maxKey            = 255
)

func (a *api) pushOnce(ctx context.Context, w http.ResponseWriter, request *pushRequest, keys []string) ([]outcome, error) {
	if len(keys) > 1 || keys[0] == "" || len(keys[0]) > maxKey {
		return nil, invalid.errorf("send one %s, of 1 to %d bytes", idempotencyHeader, maxKey)
	}
	key, log := keys[0], request.queue.requests
	if log == nil {
		return nil, needsStore(request.queue.Name())
	}
	nodes, err := a.prepare(request)
	if err != nil {
		return nil, err
	}
	digest := request.digest(key)
	fresh, err := a.newRecord(ctx, digest, nodes)
	if err != nil {
		return nil, err
	}
	record, err := log.begin(ctx, key, fresh, func(stored *record) error { return a.checkDigest(ctx, stored, digest) })
	if err != nil {
		return nil, err
	}
	if record.isComplete() {
		w.Header().Set(replayedHeader, "true")
		return record.Lines, nil
	}

	a.sendRest(ctx, request, nodes, record)
	if err := log.end(ctx, key, record); err != nil {
		a.logFailure.Do(func() { a.Logger.Warn("the outcome of a push was not recorded under its key", zap.Error(err)) })
	}
	return record.Lines, nil
}

func needsStore(queue string) error {
	return adapters.Unsupported(`an %s needs a store; set "store" on queue %q to a SQLite, Postgres or Redis URL`,
		idempotencyHeader, queue)
}

// prepare checks the lines, and returns what each would send.
func (a *api) prepare(request *pushRequest) ([]adapters.Node, error) {
	nodes := make([]adapters.Node, len(request.tasks))
	for i, task := range request.tasks {
		node, err := request.queue.Prepare(task)
		if err == nil && a.backend(node.Queue).Store == nil {
			err = needsStore(node.Queue)
		}
		if err != nil {
			return nil, request.mistake(i, err)
		}
		nodes[i] = node
	}
	return nodes, nil
}

// backend returns a queue that a checked task goes to.
func (a *api) backend(queue string) *slmq.Backend {
	backend, _ := a.manager.Resolve(queue) // the check has opened it
	return backend
}

// digest tells a request from any other under the same key.
func (request *pushRequest) digest(key string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprintln(mac, request.keepResult)
	mac.Write(request.body)
	return mac.Sum(nil)
}

// newRecord seals the digest if any task is encrypted, since it would confirm a guess at the payload.
func (a *api) newRecord(ctx context.Context, digest []byte, nodes []adapters.Node) (*record, error) {
	r := &record{Digest: digest, Nonce: rand.Text(), Lines: make([]outcome, len(nodes))}
	for i, node := range nodes {
		if hasOwnKey(node) {
			r.Lines[i].ID = xid.New().String()
		}
		_ = dag.Rewrite(&node, func(node *adapters.Node) error { // the function never fails
			if r.SealedBy == "" && a.backend(node.Queue).Keyring != nil {
				r.SealedBy = node.Queue
			}
			return nil
		})
	}
	if r.SealedBy == "" {
		return r, nil
	}
	key, err := a.backend(r.SealedBy).Keyring.DataKey(ctx)
	if err != nil {
		return nil, fmt.Errorf("queue %q: %w", r.SealedBy, err)
	}
	r.Digest = key.Seal(digest)
	return r, nil
}

func hasOwnKey(node adapters.Node) bool {
	return node.Plan != nil && (node.Plan.Unique != "" || node.Plan.Debounce != "")
}

// checkDigest refuses a record that is of another request.
func (a *api) checkDigest(ctx context.Context, stored *record, digest []byte) error {
	storedDigest := stored.Digest
	if stored.SealedBy != "" {
		backend, err := a.manager.Resolve(stored.SealedBy)
		if err == nil {
			storedDigest, err = backend.Keyring.Open(ctx, stored.Digest)
		}
		if err != nil {
			return fmt.Errorf("decrypting the record of the %s: %w", idempotencyHeader, err)
		}
	}
	if !slices.Equal(storedDigest, digest) {
		return keyReused.errorf("this %s was used for another request; repeat that byte for byte, or take a new key",
			idempotencyHeader)
	}
	return nil
}

// sendRest sends the lines that are not known to be pushed, and notes their outcomes in the record.
func (a *api) sendRest(ctx context.Context, request *pushRequest, nodes []adapters.Node, r *record) {
	var tasks []slmq.Task
	var positions []int
	for i, node := range nodes {
		switch {
		case r.Lines[i].Pushed:
			continue
		case hasOwnKey(node):
			node.ID = r.Lines[i].ID
			tasks = append(tasks, slmq.NewTask(node.Job, prepared.Task(node), slmq.InQueue(node.Queue)))
		default:
			unique := "idempotency:" + r.Nonce + ":" + strconv.Itoa(i)
			tasks = append(tasks, request.tasks[i].With(slmq.UniqueFor(unique, a.IdempotencyFor)))
		}
		positions = append(positions, i)
	}
	for n, o := range request.queue.send(ctx, tasks) {
		line := &r.Lines[positions[n]]
		if !o.Pushed {
			line.err = o.err
			continue
		}
		// A key that an earlier try of this very line has taken makes no duplicate.
		o.Duplicate = o.Duplicate && hasOwnKey(nodes[positions[n]]) && o.ID != line.ID
		*line = o
	}
}
