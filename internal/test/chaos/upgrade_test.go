//go:build unix

package chaos

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

// releasedCommit has a campaign of its own, whose processes derive the same tasks from a seed and write the same
// journal. scripts/install-tools.sh builds it.
const releasedCommit = "6eda182"

// releasedApp is an [app] as that commit reads it.
type releasedApp struct {
	app
	Workload uint64 // the seed
}

func releasedProgram(t *testing.T) string {
	if exec.Command("git", "cat-file", "-e", releasedCommit).Run() != nil {
		t.Skipf("this checkout lacks commit %s", releasedCommit)
	}
	return testserver.Program(t, "chaos-"+releasedCommit)
}

// firstOfBacklog is the first root that the release pushes after its workers have stopped.
func (c *campaign) firstOfBacklog() int { return c.firstMixed * 9 / 10 }

// strikeTheRelease kills processes and loses their replies, so that the migration meets work that was cut short.
func (c *campaign) strikeTheRelease() {
	var round []plannedFault
	faults := 1 + c.faults/4
	for struck := range faults {
		c.await("the release to push", func() bool {
			c.feed()
			return c.nextRoot >= (struck+1)*c.firstOfBacklog()/(faults+1)
		})
		if len(round) == 0 {
			round = slices.DeleteFunc(c.processFaults(), func(planned plannedFault) bool { return planned.kind != kill && planned.kind != mute })
		}
		c.await("a moment for a fault of the release", func() bool {
			c.feed()
			return c.nextRoot == c.firstOfBacklog() || c.strike(round[0]) != nil
		})
		round = round[1:]
	}
	c.await("the release to push", func() bool {
		c.feed()
		return c.nextRoot == c.firstOfBacklog()
	})
}

// upgrade follows CHANGELOG.md. Workers stop first, and a busy one is killed, so the data has a backlog, delayed and
// running tasks, and half-run trees.
func (c *campaign) upgrade() {
	c.await("a busy worker of the release", func() bool {
		c.order(1)
		return c.strike(plannedFault{kind: kill, role: worker}) != nil || c.nextRoot >= (c.firstOfBacklog()+c.firstMixed)/2
	})
	c.await("the faults to end", func() bool { return len(c.active) == 0 })
	c.stop(worker)
	for c.nextRoot < c.firstMixed {
		c.order(min(c.firstMixed-c.nextRoot, 50))
	}
	expect.NoError(c.T, c.orders.Close())
	c.dismiss(producer)

	config := c.site.config(c.site.addrs(), c.slots)
	manager, err := queuemanager.New(config, queuemanager.Options{Adapters: allAdapters(), Inspecting: true})
	expect.NoError(c.T, err)
	defer manager.Close()
	done, err := manager.Migrate(c.Context()) // as "slmq migrate" does
	expect.NoError(c.T, err)
	if !slices.ContainsFunc(done, func(m queuemanager.Migration) bool { return m.Migrated }) || c.history.unclaimed == 0 {
		c.Fatalf("the migration had nothing to do: %+v, with %d roots waiting", done, c.history.unclaimed)
	}

	c.members, c.retired, c.release = nil, nil, ""
	c.launchAll()
}
