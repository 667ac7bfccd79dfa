// Package dag turns the names by which siblings wait for each other into a directed acyclic graph.
package dag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// shownSteps is how much of a long cycle an error names.
const shownSteps = 10

// ErrTooManyDependencies refuses more than [adapters.MaxDependencies].
var ErrTooManyDependencies = fmt.Errorf(`the tasks have more than %d names in "after" between them; `+
	"put many tasks in one task without a job, and wait for that", adapters.MaxDependencies)

// Graph has the edges among some siblings, which it knows by their indexes. The zero value has none.
type Graph struct {
	dependencies, dependents [][]int
}

// Resolve returns the graph of some siblings. It refuses a repeated name, an unknown one and a cycle.
func Resolve(siblings []adapters.Node) (Graph, error) { return resolve(siblings, true) }

// CheckPart refuses what [Resolve] would, whichever siblings are yet to join these.
func CheckPart(siblings []adapters.Node) error {
	_, err := resolve(siblings, false)
	return err
}

func resolve(siblings []adapters.Node, complete bool) (g Graph, err error) {
	byName, err := indexNames(siblings)
	if err != nil || !slices.ContainsFunc(siblings, func(n adapters.Node) bool { return len(n.After) > 0 }) {
		return g, err
	}
	g = Graph{make([][]int, len(siblings)), make([][]int, len(siblings))}
	for i := range siblings {
		for _, name := range siblings[i].After {
			j, known := byName[name]
			switch {
			case known && !g.endsWith(j, i):
				g.dependencies[i], g.dependents[j] = append(g.dependencies[i], j), append(g.dependents[j], i)
			case !known && complete:
				return Graph{}, fmt.Errorf("child %.200q waits for %.200q, and no sibling has that name", label(&siblings[i]), name)
			}
		}
	}
	if order := g.Order(len(siblings)); len(order) < len(siblings) {
		return Graph{}, g.cycleError(siblings, order)
	}
	return g, nil
}

func indexNames(siblings []adapters.Node) (map[string]int, error) {
	byName := map[string]int{}
	for i := range siblings {
		name := siblings[i].Name
		if _, taken := byName[name]; taken {
			return nil, fmt.Errorf("two children have the name %.200q", name)
		}
		if name != "" {
			byName[name] = i
		}
	}
	return byName, nil
}

// endsWith tells whether a sibling is the last that was noted as a dependent of another.
func (g Graph) endsWith(dependency, dependent int) bool {
	noted := g.dependents[dependency]
	return len(noted) > 0 && noted[len(noted)-1] == dependent
}

func label(n *adapters.Node) string {
	if n.Name != "" {
		return n.Name
	}
	return n.Job
}

// HasEdges tells whether any sibling may wait for another.
func (g Graph) HasEdges() bool { return g.dependencies != nil }

// Dependencies returns the siblings that one waits for.
func (g Graph) Dependencies(i int) []int {
	if !g.HasEdges() {
		return nil
	}
	return g.dependencies[i]
}

// Dependents returns the siblings that wait for one.
func (g Graph) Dependents(i int) []int {
	if !g.HasEdges() {
		return nil
	}
	return g.dependents[i]
}

// Order returns the n siblings, each after those that it waits for (Kahn's algorithm).
func (g Graph) Order(n int) []int {
	order, waits := make([]int, 0, n), make([]int, n)
	for i := range n {
		waits[i] = len(g.Dependencies(i))
		if waits[i] == 0 {
			order = append(order, i)
		}
	}
	for next := 0; next < len(order); next++ {
		for _, i := range g.Dependents(order[next]) {
			waits[i]--
			if waits[i] == 0 {
				order = append(order, i)
			}
		}
	}
	return order
}

// cycleError names a cycle among the siblings that an order has left out. Each of those waits for another.
func (g Graph) cycleError(siblings []adapters.Node, order []int) error {
	ordered, visited := make([]bool, len(siblings)), make([]bool, len(siblings))
	for _, i := range order {
		ordered[i] = true
	}
	var path []int
	at := slices.Index(ordered, false)
	for !visited[at] {
		path, visited[at] = append(path, at), true
		at = g.dependencies[at][slices.IndexFunc(g.dependencies[at], func(i int) bool { return !ordered[i] })]
	}
	cycle := path[slices.Index(path, at):]

	var steps []string
	for _, i := range cycle[:min(len(cycle), shownSteps)] {
		steps = append(steps, fmt.Sprintf("%.200q", siblings[i].Name))
	}
	if len(cycle) > shownSteps {
		steps = append(steps, fmt.Sprintf("%d more", len(cycle)-shownSteps))
	}
	return fmt.Errorf("the children wait for each other in a cycle: %s", strings.Join(append(steps, steps[0]), " after "))
}
