package dag

import (
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// CheckChains refuses a plan in which one event could pass through more than [adapters.MaxChain] tasks, one
// after the other. A store does that in one transaction, beside which no lease is renewed. A failure passes along a
// chain that is watched, which is one that an OnEnded depends on, and a success along empty tasks without a job.
func CheckChains(plan *adapters.Plan, watched bool) error {
	if length, _ := longestChain(plan, watched); length > adapters.MaxChain {
		return fmt.Errorf(`more than %d tasks wait for each other in one chain, which is the limit where there is an "on-ended", or `+
			`where they have neither jobs nor children; use "on-finished" and "on-failed", or split the chain`, adapters.MaxChain)
	}
	return nil
}

// longestChain also tells whether no descendant has a job.
func longestChain(plan *adapters.Plan, watched bool) (longest int, empty bool) {
	if plan == nil {
		return 0, true
	}
	watched = watched || plan.OnEnded != nil || slices.ContainsFunc(plan.Children, func(n adapters.Node) bool {
		return len(n.After) > 0 && n.Plan != nil && n.Plan.OnEnded != nil
	})
	graph, _ := Resolve(plan.Children)         // the caller has refused bad names
	lengths := make([]int, len(plan.Children)) // of the longest chain that ends at each
	empty = true
	for _, i := range graph.Order(len(plan.Children)) {
		before := 0
		for _, dependency := range graph.Dependencies(i) {
			before = max(before, lengths[dependency])
		}
		below, emptyBelow := longestChain(plan.Children[i].Plan, watched)
		finishesAtOnce := emptyBelow && plan.Children[i].Job == adapters.GraphJob
		if finishesAtOnce {
			lengths[i] = before + below + 1
		} else if watched {
			lengths[i] = max(before, below) + 1
		}
		longest, empty = max(longest, lengths[i], below), empty && finishesAtOnce
	}
	for _, followUp := range plan.FollowUps() {
		if followUp != nil {
			length, _ := longestChain(followUp.Plan, false)
			longest = max(longest, length)
		}
	}
	return longest, empty
}
