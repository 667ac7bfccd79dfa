package dashboard

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard/internal/graph"
	"github.com/slmq/go-slmq/inspect"
)

const (
	smallTree      = 1000 // as many tasks as a page reads by itself
	maxLargeTrees  = 8    // how many are kept in memory
	largeTreePause = 3    // between two reads, in lengths of the last one

	// largeTreePatience is short, since the page has other reads to make.
	largeTreePatience = 30 * time.Millisecond
)

// tree is one read of a task and its descendants. It never changes.
type tree struct {
	*graph.Graph
	Deleted, Unread int
	Counts          adapters.Counts // of the descendants
	Failures        []int           // the first of those that have failed themselves
	ReadAt          time.Time
	Wide, Narrow    graph.Picture
}

func readTree(ctx context.Context, q *inspect.Queue, id string, limit int) (*tree, error) {
	start := time.Now()
	outline, err := q.Outline(ctx, id, limit)
	if err != nil {
		return nil, err
	}
	t := &tree{
		Graph: graph.New(outline.Tasks), Deleted: outline.Deleted, Unread: outline.Unread,
		Counts: adapters.Counts{}, ReadAt: start,
	}
	for i := 1; i < len(t.Tasks); i++ {
		t.Counts[t.Tasks[i].Status]++
		if t.Tasks[i].OwnStatus == adapters.Failed && len(t.Failures) < descendantsPerPage {
			t.Failures = append(t.Failures, i)
		}
	}
	t.Wide, t.Narrow = t.Collapse(wideScreen.across), t.Collapse(narrowScreen.across)
	return t, nil
}

// treeState is the latest that is known of a tree.
type treeState struct {
	*tree
	Large bool  // it is read in the background
	Err   error // of the last such read
}

// latestTree reads a small tree at once. A large one is read in the background, again and again for as long as pages
// ask for it. They get the last whole read or, until there is one, the start of the tree.
func (d *dashboard) latestTree(ctx context.Context, q *inspect.Queue, id string) (state treeState, err error) {
	key := elementID("tree", q.Name(), id)
	if !d.trees.has(key) {
		state.tree, err = readTree(ctx, q, id, smallTree)
		if err != nil || state.Unread == 0 {
			return state, err
		}
	}
	outdated := func(last counted[*tree]) bool { return time.Since(last.Ended) > largeTreePause*last.Took }
	start := state.tree
	count := d.trees.get(key, outdated, func(ctx context.Context, progress func(*tree)) (*tree, error) {
		if start != nil {
			progress(start)
		}
		return readTree(ctx, q, id, math.MaxInt)
	})
	state = treeState{tree: cmp.Or(count.Value, start), Large: true, Err: count.Err}
	if state.tree == nil {
		state.tree, err = readTree(ctx, q, id, smallTree)
	}
	return state, err
}
