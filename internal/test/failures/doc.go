// Package failures holds tests only. They put the whole product through what
// goes wrong in production, with real brokers, processes and signals.
//
// Each scenario is written once and runs on every broker that it applies to:
//
//	go test ./internal/test/failures -run TestRedis/Killed
//
// A scenario gets a site: a broker, a configuration and a journal. It starts the
// test binary again as workers and producers, whose jobs do what their payloads
// say and write it in the journal. SLMQ_TEST_LONG=1 raises volumes and times.
package failures
