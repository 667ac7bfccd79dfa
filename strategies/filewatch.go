package strategies

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/slmq/go-slmq/events"
)

// FileWatch ("watch") stops the worker when a file that matches one of the
// globs changes, appears or goes, so that a supervisor starts the new version.
// In a glob, ** stands for any number of directories.
//
// It looks twice a second rather than asking for notifications, which miss a
// swapped symlink, as deployments use, and network file systems.
func FileWatch(globs ...string) events.Strategy {
	return events.NewStrategy("watch", func(bus *events.Bus) {
		bus.Bootstrap.On(func(ctx context.Context, e *events.Bootstrap) {
			before, err := matchFiles(globs)
			if err != nil {
				e.Fail(err)
				return
			}
			go every(ctx, 500*time.Millisecond, func() {
				if now, err := matchFiles(globs); err == nil {
					if path := before.firstChange(now); path != "" {
						e.Stop(fmt.Sprintf("the file %q changed", path))
					}
				}
			})
		})
	})
}

type files map[string]os.FileInfo

func matchFiles(globs []string) (files, error) {
	found := files{}
	for _, glob := range globs {
		paths, err := doublestar.FilepathGlob(glob, doublestar.WithFilesOnly())
		if err != nil {
			return nil, fmt.Errorf("watch %q: %w", glob, err)
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				found[path] = info
			}
		}
	}
	return found, nil
}

func (before files) firstChange(now files) string {
	for path, info := range now {
		if old, ok := before[path]; !ok || !os.SameFile(old, info) || old.Size() != info.Size() || !old.ModTime().Equal(info.ModTime()) {
			return path
		}
	}
	for path := range before {
		if now[path] == nil {
			return path
		}
	}
	return ""
}
