package sqlite_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// A tree's children are deleted in one step, so each may be linked to another that is about to go.
func TestAGroupKeepsItsOrderWhenSeveralTasksLeaveAtOnce(t *testing.T) {
	t.Parallel()
	for _, around := range [][2]int{{0, 0}, {0, 2}, {2, 0}, {2, 2}} {
		t.Run(fmt.Sprint(around), func(t *testing.T) {
			path := newPath(t)
			q := open(t, connect(t, sqlite.Adapter{}, path), "q")
			inGroup := func(n int) []adapters.Message {
				ms := messages(n)
				for i := range ms {
					ms[i].Group = "group"
				}
				return ms
			}
			root := messages(1)[0]
			root.Plan = &adapters.Plan{}
			for _, child := range inGroup(4) {
				child.ID = ""
				root.Plan.Children = append(root.Plan.Children, adapters.Node{Queue: "q", Message: child})
			}
			q.send(root)
			running := q.exchange(nil, adapters.Claim{Max: 1})

			before, behind, later := inGroup(around[0]), inGroup(around[1]), inGroup(1)
			q.send(before...)
			q.exchange(running, adapters.Claim{})
			q.send(behind...)
			q.change(adapters.Change{Action: adapters.Delete}, root.ID)
			q.send(later...)

			running = nil
			for _, m := range slices.Concat(before, behind, later) {
				running = q.exchange(running, adapters.Claim{Max: 10})
				if len(running) != 1 || running[0].ID != m.ID {
					t.Fatalf("got %d tasks, want only %s", len(running), m.ID)
				}
			}
			q.exchange(running, adapters.Claim{})
			var groups int
			expect.NoError(t, outsider(t, path).QueryRow(`SELECT count(*) FROM group_ends`).Scan(&groups))
			expect.Equal(t, "the groups left", groups, 0)
		})
	}
}
