package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func named(name string, options ...slmq.Option) slmq.Task {
	return slmq.NewTask(name, nil, slmq.Name(name)).With(options...)
}

func fan(job string, n int) []slmq.Task { return slices.Repeat([]slmq.Task{slmq.NewTask(job, nil)}, n) }

func chain(n int) []slmq.Task {
	tasks := []slmq.Task{slmq.NewTask("link", nil, slmq.Name("link-0"))}
	for i := 1; i < n; i++ {
		tasks = append(tasks, slmq.NewTask("link", nil, slmq.Name(fmt.Sprint("link-", i)), slmq.After(fmt.Sprint("link-", i-1))))
	}
	return tasks
}

func nested(levels int) slmq.Task {
	task := slmq.NewTask("level", nil)
	for range levels - 1 {
		task = slmq.NewTask("level", nil, slmq.Children(task))
	}
	return task
}

// box selects the box of a task, on a wide screen.
func box(id string) string { return fmt.Sprintf(`#graph-wide [data-task=%q]`, id) }

func (s *site) cancel(queue string, ids ...string) {
	s.t.Helper()
	expect.NoError(s.t, s.queue(queue).Change(s.t.Context(), adapters.Change{Action: adapters.Cancel}, ids...)...)
}

// boxesFit checks that no box of either drawing cuts off a line or a button.
func (b tab) boxesFit(name string) {
	b.t.Helper()
	b.fits(name)
	cut := evaluate[[]string](b, `[...document.querySelectorAll(".box")].filter(box => box.scrollHeight > box.clientHeight).map(box => box.innerText)`)
	expect.Equal(b.t, "boxes that are too low", cut, []string{})
}

func TestAGraphIsDrawnLiveAndMendedFromItsBoxes(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	root := s.push("billing", slmq.Graph(
		slmq.Graph(slmq.NewTask("invoice", 3), slmq.NewTask("invoice", 5)).With(slmq.Name("invoices")),
		named("rate", slmq.Attempts(1)), named("tax", slmq.Attempts(1)), named("total", slmq.After("invoices", "rate", "tax")),
		named("archive", slmq.After("rate")),
	).With(slmq.OnFinished(slmq.NewTask("report", nil))))
	rate, tax, total := root+".2", root+".3", root+".4"
	b.open(s.URL + taskPage("billing", root))
	expect.Equal(t, "boxes", b.count("#graph-wide .box"), 8)
	expect.Equal(t, "arrows", b.count("#graph-wide path"), 10)
	expect.Equal(t, "marked arrows", b.count("#graph-wide path.failed"), 0)
	b.shows(box(rate), "rate", ".2", "waiting")
	b.boxesFit("graph-new")

	var mended atomic.Bool
	s.Start(slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, _ slmq.RawPayload) error {
		if id := slmq.Current(ctx).ID(); id == tax || id == rate && !mended.Load() {
			return errors.New("the bank does not answer")
		}
		return nil
	})), "billing")
	b.await("#graph .totals", "3 finished")
	b.await("#graph .totals", "2 failed")
	b.shows(box(rate), "failed", "the bank")
	b.shows(box(total), "pending")
	expect.Equal(t, "marked arrows", b.count("#graph-wide path.failed"), 2)
	b.boxesFit("graph-failed")

	mended.Store(true)
	b.follow(box(rate) + " [value=retry]")
	b.shows("#notice", "Retried 1 task", rate)
	b.await(box(rate), "finished")
	b.shows("#cause", tax)
	expect.Equal(t, "attempts of the other", s.task("billing", tax).Tally.Attempts, 1)

	b.follow(box(tax) + " [value=skip]")
	b.follow("#confirm")
	b.shows("#notice", "Skipped 1 task", tax)
	b.await("#follow-ups", "report finished")
	b.await("#live", "the task has finished") // until then, the parts of a page may be from different moments
	b.shows(box(tax), "skipped")
	b.await(box(total), "finished")
	expect.Equal(t, "marked arrows", b.count("#graph-wide path.failed"), 0)
}

func TestATreeOf200LeadsToItsOneFailedLeaf(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	var parts []slmq.Task
	for part := range 20 {
		leaves := fan("encode", 9)
		if part == 17 {
			leaves[4] = failing("encode", nil, "frame 812 is damaged")
		}
		parts = append(parts, slmq.NewTask("split", nil, slmq.Children(leaves...)))
	}
	root := s.push("video", slmq.NewTask("download", nil, slmq.Children(parts...)))
	s.work("video")
	s.awaitCount("video", adapters.Finished, 198)
	s.awaitCount("video", adapters.Failed, 3)
	leaf := s.task("video", root).FailedDescendant
	parent := s.task("video", leaf).Parent

	b.open(s.URL + taskPage("video", root))
	b.shows("#tree tr:nth-child(1)", leaf, "frame 812 is damaged", "Retry", "Skip")
	b.shows("#tree tr:nth-child(2)", parent, "through a descendant")
	b.shows("#tree tr:nth-child(3)", root+".1\n")
	b.shows("#graph-wide .many", "× 19", "× 171", "× 8")
	b.shows(box(parent), "failed below")
	expect.Equal(t, "marked arrows", b.count("#graph-wide path.failed"), 2)
	b.boxesFit("graph-200")

	seen := map[string]bool{}
	for more := true; more; {
		for _, id := range evaluate[[]string](b, `[...document.querySelectorAll("#tree tr")].map(row => row.dataset.task)`) {
			seen[id] = true
		}
		if more = b.count("#tree [rel=next]") > 0; more {
			b.follow("#tree [rel=next]")
		}
	}
	expect.Equal(t, "tasks on all pages of the list", len(seen), 200)

	b.follow("#graph-wide .many .name")
	b.shows("#tree header", "20 tasks, of the job split, in step 1")
	b.follow("#cause a")
	b.shows(".crumbs", leaf)
	b.shows("#details", parent, "Root")
}

func TestHugeGraphsAreAsReadableAsSmallOnes(t *testing.T) {
	t.Parallel()
	const size = 3000 // enough to be read in the background
	var tangle []slmq.Task
	for i := range size {
		task := slmq.NewTask(fmt.Sprint("job-", i%9), nil, slmq.Name(fmt.Sprint(i)))
		if i >= 400 {
			task = task.With(slmq.After(fmt.Sprint(i*7919%400+(i/400-1)*400), fmt.Sprint(i*31%400)))
		}
		tangle = append(tangle, task)
	}
	for name, c := range map[string]struct {
		task   slmq.Task
		failed int
		want   []string
	}{
		"fan": {slmq.Graph(slmq.Graph(fan("map", size)...).With(slmq.Name("maps")), named("reduce", slmq.After("maps"))),
			2500, []string{"3,002 descendants", "× 2,999", "2,999 waiting", "reduce"}},
		"chain":  {slmq.Graph(chain(size)...), 2500, []string{"3,000 descendants", "link-2499", "in 2,496 steps"}},
		"deep":   {nested(adapters.MaxTreeDepth), 700, []string{"999 descendants", "in 697 steps"}},
		"tangle": {slmq.Graph(tangle...), 2500, []string{"3,000 descendants"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
			root := s.push("work", c.task)
			failed := fmt.Sprint(root, ".", c.failed)
			s.cancel("work", failed)
			b.open(s.URL + taskPage("work", root))
			b.shows("#cause", failed)
			b.await(box(failed), "cancelled")
			b.shows("#graph", c.want...)
			if boxes, arrows := b.count("#graph-wide .box"), b.count("#graph-wide path"); boxes > 30 || arrows > 60 {
				t.Errorf("%d boxes and %d arrows", boxes, arrows)
			}
			b.boxesFit("graph-" + name)

			// However old the counts are, the task's own box is new.
			b.follow(box(failed) + " [value=retry]")
			expect.Equal(t, "buttons after the retry", b.count("#graph button, #tree button"), 0)
			expect.Eventually(t, "the counts follow", func() bool { return !strings.Contains(b.text("#graph .totals"), "failed") })
		})
	}
}

func TestAPartialGraphSaysWhatItLacksAndGoesOn(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	root := s.push("work", slmq.Graph(fan("map", 1500)...))
	proxy.SetLatency(100 * time.Millisecond)
	s.request(taskPage("work", root), nil).expect(t, http.StatusOK, "the first 960 descendants", "it lacks at least 540 tasks", "data-live")
	proxy.SetLatency(0)
	expect.Eventually(t, "the graph is whole", func() bool {
		page := s.request(taskPage("work", root), nil).Text
		return strings.Contains(page, "1,500 waiting") && !strings.Contains(page, "it lacks")
	})
}

func TestEachOfManyLargeGraphsComesWhole(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	for levels := 30; levels < 42; levels++ { // more trees than the dashboard remembers
		root := s.push("work", nested(levels))
		expect.Eventually(t, "the graph is whole", func() bool {
			return strings.Contains(s.request(taskPage("work", root), nil).Text, fmt.Sprintf("<small>%d descendants", levels-1))
		})
	}
}

func TestAReadOnlyGraphHasNoButtons(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{ReadOnly: true})
	root := s.push("work", slmq.Graph(chain(3)...))
	s.cancel("work", root+".1")
	page := s.request(taskPage("work", root), nil)
	page.expect(t, http.StatusOK, "box failed cause")
	expect.Equal(t, "actions", strings.Count(page.Text, `name="action"`), 0)
}

func TestAnOpenGraphOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b, root := openTab(t), s.push("work", slmq.Graph(fan("map", 1500)...))
	b.open(s.URL + taskPage("work", root))
	b.await("#graph .totals", "1,500 waiting")
	proxy.Refuse()
	b.await("#outage", "The broker does not answer")
	proxy.Resume()
	s.work("work")
	b.await("#graph .totals", "1,500 finished")
	b.await("#live", "the task has finished")
}
