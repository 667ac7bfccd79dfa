package dag

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// Rewrite calls change on a task, and then on each descendant and follow-up. Those are copies, which
// take the originals' places in a copy of the plan: whoever else holds the tree sees no change.
func Rewrite(node *adapters.Node, change func(*adapters.Node) error) error {
	if err := change(node); err != nil || node.Plan == nil || !node.Plan.IsTree() {
		return err
	}
	plan := *node.Plan
	node.Plan, plan.Children = &plan, slices.Clone(plan.Children)
	for i := range plan.Children {
		if err := Rewrite(&plan.Children[i], change); err != nil {
			return err
		}
	}
	for _, followUp := range []**adapters.Node{&plan.OnFinished, &plan.OnFailed, &plan.OnEnded} {
		if *followUp == nil {
			continue
		}
		*followUp = new(**followUp)
		if err := Rewrite(*followUp, change); err != nil {
			return err
		}
	}
	return nil
}
