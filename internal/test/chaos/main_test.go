//go:build unix

package chaos

import (
	"cmp"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestMain(m *testing.M) {
	testapp.Main((*app).run)
	testserver.IsolateAWS()
	// Short campaigns mostly wait. The command line is read later, and wins.
	_ = flag.Set("test.parallel", testapp.Scale("5", "2"))
	m.Run()
}

// The sizes of a campaign. A short one has each fault of its site's servers, and some of single processes.
var (
	short    = plan{tasks: 400, faults: 9, rate: 25, producers: 2, workers: 3, slots: 10}
	large    = testapp.Scale(short, plan{tasks: 1_000_000, faults: 2_000, rate: 1500, producers: 3, workers: 6, slots: 100})
	medium   = testapp.Scale(short, plan{tasks: 100_000, faults: 200, rate: 1000, producers: 3, workers: 6, slots: 100})
	emulated = testapp.Scale(
		plan{tasks: 60, faults: 6, rate: 5, producers: 2, workers: 3, slots: 10},
		plan{tasks: 1_000, faults: 50, rate: 6, producers: 3, workers: 4, slots: 10})
)

// enoughToUseAll is how many tasks are sure to bring every feature and every action into play.
const enoughToUseAll = 20_000

var campaigns = []struct {
	name     string
	site     func(*testing.T) *site
	plan     plan
	upgrades bool

	// At full size it has the machine to itself. Postgres takes two cores, and SQLite's processes hold the file's
	// lock in turn, so all wait for one that is not run.
	alone bool
}{
	{name: "SQLite", site: sqliteSite, plan: large, alone: true},
	{name: "Redis", site: redisSite, plan: large},
	{name: "Postgres", site: postgresSite, plan: large, alone: true},
	{name: "Cluster", site: clusterSite, plan: medium},
	{name: "Sentinel", site: sentinelSite, plan: medium},
	{name: "RedisOutbox", site: outboxSite, plan: medium},
	{name: "Beanstalkd", site: beanstalkSite, plan: medium},
	{name: "BeanstalkdNoStore", site: bareBeanstalkSite, plan: medium},
	{name: "SQS", site: sqsSite, plan: emulated},
	{name: "SQSNoStore", site: bareSQSSite, plan: emulated},
	{name: "FIFO", site: fifoSite, plan: emulated},
	{name: "SQLiteUpgrade", site: sqliteSite, plan: medium, upgrades: true, alone: true},
	{name: "RedisUpgrade", site: redisSite, plan: medium, upgrades: true},
	{name: "BeanstalkdUpgrade", site: beanstalkSite, plan: medium, upgrades: true},
}

func TestCampaign(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SLMQ_CHAOS_SEED"), "1"), 10, 64)
	expect.NoError(t, err)
	scale, err := strconv.ParseFloat(cmp.Or(os.Getenv("SLMQ_CHAOS_SCALE"), "1"), 64)
	expect.NoError(t, err)
	rows := make([]string, len(campaigns))
	t.Cleanup(func() { t.Logf("seed %d\n%s%s", seed, tableHead, strings.Join(rows, "")) })

	for i, c := range campaigns {
		t.Run(c.name, func(t *testing.T) {
			if !c.alone || c.plan == short {
				t.Parallel()
			}
			p := c.plan
			p.seed, p.tasks, p.faults = seed, int(scale*float64(p.tasks)), int(scale*float64(p.faults))
			if c.upgrades {
				p.upgrades, p.firstMixed = true, p.tasks/5 // with their trees, about a third of the tasks
			}
			began, s := time.Now(), c.site(t)
			h := runCampaign(t, s, p)
			violations, figures := check(h)
			rows[i] = figures.row(c.name, len(violations), time.Since(began))
			t.Logf("%v\nthe machine kept the campaign waiting for up to %v", figures, s.worstLag.Round(time.Millisecond))
			report(t, h, violations)
			if p.tasks >= enoughToUseAll {
				expect.Equal(t, "what the campaign has not used", figures.unused(h.workload), []string(nil))
			}
		})
	}
}

// report fails the test with the first few violations of each rule.
func report(t *testing.T, h *history, violations []violation) {
	counts := map[rule]int{}
	for _, v := range violations {
		if counts[v.rule]++; counts[v.rule] <= 5 {
			t.Error(h.describe(v))
		}
	}
	if len(violations) > 0 {
		t.Errorf("violations: %v", counts)
	}
}
