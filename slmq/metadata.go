package slmq

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// ownMetadata starts the keys that slmq sets, such as that of a schedule's tick. They pass from
// a root to every task of its tree, so that reading them needs no call that could fail.
const ownMetadata = "slmq."

func inheritable(metadata map[string]string) (own map[string]string) {
	for key, value := range metadata {
		if !strings.HasPrefix(key, ownMetadata) {
			continue
		}
		if own == nil {
			own = map[string]string{}
		}
		own[key] = value
	}
	return own
}

// inherit returns a task's metadata with the keys that it lacks.
func inherit(metadata, inherited map[string]string) map[string]string {
	if len(inherited) == 0 {
		return metadata
	}
	all := maps.Clone(inherited)
	maps.Copy(all, metadata)
	return all
}

// RootMetadata returns the metadata of the task that was pushed: the root of this one's tree or, for a
// follow-up, of the tree that it follows. Outside a tree, that is the task's own. It fails with
// [ErrNotFound] if the root has been deleted.
func (r *Run) RootMetadata(ctx context.Context) (map[string]string, error) {
	if !r.mayBeInTree() {
		return r.Metadata(), nil
	}
	roots, err := r.listAll(ctx, adapters.Query{Relation: adapters.RootOf, Of: r.run.ID})
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("the root of task %s: %w", r.run.ID, ErrNotFound)
	}
	return maps.Clone(roots[0].Metadata), nil
}
