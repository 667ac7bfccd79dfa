// Package chaos holds tests only. They run a campaign on each site: producers,
// workers and operators, as real processes, handle a seeded workload while seeded faults
// strike them, their connections and their servers. All write in one journal, and
// a checker then holds that history to the promises of docs/reliability.md.
//
//	go test ./internal/test/chaos             a short campaign on each site
//	make chaos                                the full ones
//	make chaos SITE=Redis SEED=7 SCALE=0.1    a tenth of one, with another seed
//
// The seed fixes the tasks and the order of the faults, but not the scheduling of
// the processes, so a rare failure may need several runs to show again.
package chaos
