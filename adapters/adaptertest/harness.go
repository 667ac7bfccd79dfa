// Package adaptertest checks an adapter against the contracts of package
// adapters. [Run] tests drivers and inspectors, and [RunStore] tests stores.
//
// The tests run in parallel, on the real clock. They assert that nothing happens
// too early and wait long for what must happen, so a busy machine does not fail
// them. What a driver's capabilities do not claim is skipped, or must be refused.
package adaptertest

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/slmq/go-slmq/adapters"
)

// Harness tells the suite how to reach a broker.
type Harness struct {
	Adapter adapters.Adapter

	// URL returns the broker for one test, which may connect to it several times.
	// Tests can share a server, since each makes up queue names of its own. A store
	// that counts a job's running tasks by the job's name, and not by [adapters.Rule.Name],
	// needs a database for each test.
	URL func(t *testing.T) string

	// Suffix ends every queue name, such as ".fifo".
	Suffix string

	// URLAt returns a URL for a server at host:port, with the password [Password]
	// if URLs have one. It is nil for a broker that uses no network.
	URLAt func(addr string) string

	// WriteRaw puts a body on a queue as another program would. It is nil for a
	// broker that does not store messages as bodies.
	WriteRaw func(t *testing.T, url, queue string, body []byte)

	// CreatesQueues means that what URL returns has no database or queue until it
	// is used, so that [adapters.ConnectOptions.MustExist] has something to forbid.
	CreatesQueues bool

	Shortfalls Shortfalls
}

// Password is what the suite looks for in errors. See [Harness.URLAt].
const Password = "s3cr3t-w0rd"

// Shortfalls lists where a broker cannot give all that the contracts ask. Each
// belongs in the adapter's documentation.
type Shortfalls struct {
	// WholeSeconds means that the broker measures and reports times in seconds.
	WholeSeconds bool

	// LateSettles means that the broker cannot refuse a former holder.
	LateSettles bool

	// SilentHolder means that a lease may outlast its time until the holder
	// settles it with [adapters.Forget] or disconnects.
	SilentHolder bool

	// ApproximateOrder means that tasks need not come oldest first.
	ApproximateOrder bool

	// MaxPriority, if not zero, is the highest priority.
	MaxPriority int32
}

// test is one duty of a driver.
type test struct {
	name string
	run  func(*queue)
}

// Run tests the adapter's drivers, and their inspectors.
func Run(t *testing.T, h Harness) {
	t.Helper()
	groups := map[string][]test{
		"Broker": brokerTests(), "Send": sendTests(), "Claim": claimTests(), "Settle": settleTests(),
		"Lease": leaseTests(), "Inspect": inspectTests(), "List": listTests(), "Change": changeTests(), "Tree": treeTests(),
		"Limit": slices.Concat(limitTests(), rateTests(), sharingTests()), "Group": groupTests(), "Debounce": debounceTests(), "Fair": fairTests(),
	}
	if open(t, h).can.Inline {
		groups = map[string][]test{"Inline": inlineTests()}
	}
	// The tests of leases have only seconds, so they do not share the processors with the others.
	leases, others := map[string]func(*testing.T){}, map[string]func(*testing.T){}
	for group, tests := range groups {
		subtests := others
		if group == "Lease" {
			subtests = leases
		}
		for _, test := range tests {
			subtests[group+"/"+test.name] = func(t *testing.T) { test.run(open(t, h)) }
		}
	}
	runTogether(t, leases)
	runTogether(t, others)
}

// runTogether runs subtests side by side. They mostly wait, so the number of
// processors, which bounds [testing.T.Parallel], is the wrong limit.
func runTogether(t *testing.T, subtests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 12)
	for _, name := range slices.Sorted(maps.Keys(subtests)) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, subtests[name])
		})
	}
	running.Wait()
}
