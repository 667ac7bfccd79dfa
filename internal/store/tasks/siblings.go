package tasks

import (
	"cmp"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/dag"
)

// MaxSpans is how often the queue may change from one child to the next, or whether it waits for siblings, and how
// many gaps there may be among the dependents of one. Beyond it, children are not numbered in their order, since
// a row has a link for each span.
const MaxSpans = 64

// family is siblings that have got their numbers. It knows them by their indexes.
type family struct {
	dag.Graph
	nodes     []adapters.Node
	addresses []address
	order     []int // of their numbers
}

// spans returns where some of the siblings are.
func (f *family) spans(indexes []int) []span {
	if len(indexes) == 0 {
		return nil
	}
	return spansOf(batch.Pick(f.addresses, indexes))
}

// resolveNames checks what the children of a plan wait for, and keeps their graph.
func (b *builder) resolveNames(plan *adapters.Plan) error {
	if plan == nil {
		return nil
	}
	for i := range plan.Children {
		b.dependencies += len(plan.Children[i].After)
	}
	if b.dependencies > adapters.MaxDependencies {
		return dag.ErrTooManyDependencies
	}
	graph, err := dag.Resolve(plan.Children)
	if graph.HasEdges() {
		b.graphs[&plan.Children[0]] = graph
	}
	return err
}

// number gives consecutive numbers to siblings.
func (b *builder) number(nodes []adapters.Node) *family {
	f := &family{Graph: b.graphs[&nodes[0]], nodes: nodes, addresses: make([]address, len(nodes)), order: make([]int, len(nodes))}
	queueChanges := 0
	for i := range nodes {
		f.order[i] = i
		if i > 0 && nodes[i].Queue != nodes[i-1].Queue {
			queueChanges++
		}
	}
	scattered := f.hasScatteredDependents()
	if scattered {
		f.sortByBusiestDependency()
	}
	if scattered || queueChanges > MaxSpans {
		slices.SortStableFunc(f.order, func(i, j int) int { return cmp.Compare(nodes[i].Queue, nodes[j].Queue) })
	}
	for _, i := range f.order {
		f.addresses[i] = b.newAddress(&nodes[i])
	}
	return f
}

func (f *family) hasScatteredDependents() bool {
	changes := 0
	for i := range f.nodes {
		if i > 0 && (len(f.Dependencies(i)) == 0) != (len(f.Dependencies(i-1)) == 0) {
			changes++
		}
		dependents, gaps := f.Dependents(i), 0
		for n := 1; n < len(dependents); n++ {
			if dependents[n] != dependents[n-1]+1 {
				gaps++
			}
		}
		if max(changes, gaps) > MaxSpans {
			return true
		}
	}
	return false
}

// sortByBusiestDependency puts each sibling with the others that wait for the same one: of its
// dependencies, the one with the most dependents. Those that wait for none come first.
func (f *family) sortByBusiestDependency() {
	busiest := make([]int, len(f.nodes))
	for i := range f.nodes {
		busiest[i] = -1
		if dependencies := f.Dependencies(i); len(dependencies) > 0 {
			busiest[i] = slices.MaxFunc(dependencies, func(a, b int) int {
				return cmp.Or(len(f.Dependents(a))-len(f.Dependents(b)), b-a)
			})
		}
	}
	slices.SortStableFunc(f.order, func(i, j int) int { return busiest[i] - busiest[j] })
}

// reserveOnEnded gives consecutive numbers to the OnEnded follow-ups of those siblings that wait for others,
// so that their parent needs few links to them. It returns where they are to be.
func (b *builder) reserveOnEnded(f *family) []span {
	var followed []int
	for _, i := range f.order {
		if plan := f.nodes[i].Plan; plan != nil && plan.OnEnded != nil && len(f.Dependencies(i)) > 0 {
			followed = append(followed, i)
		}
	}
	slices.SortStableFunc(followed, func(i, j int) int {
		return cmp.Compare(f.nodes[i].Plan.OnEnded.Queue, f.nodes[j].Plan.OnEnded.Queue)
	})
	var addresses []address
	for _, i := range followed {
		followUp := b.newAddress(f.nodes[i].Plan.OnEnded)
		b.reserved[f.addresses[i]], addresses = followUp, append(addresses, followUp)
	}
	return spansOf(addresses)
}
