package slmq_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// Two encodes are queued when the download has succeeded, and the tree is
// finished when they have.
func ExampleChildren() {
	download, encode := slmq.Define[string]("download"), slmq.Define[string]("encode")
	step := slmq.JobFunc[string](func(ctx context.Context, what string) error {
		fmt.Println(slmq.Current(ctx).Job(), what)
		return nil
	})
	ctx := context.Background()
	videos, stop := startExampleQueue(ctx, slmq.Handle(download, step), slmq.Handle(encode, step))
	defer stop()

	id, err := videos.PushTask(ctx, download.Task("talk.mov",
		slmq.Children(encode.Task("1080p", slmq.Priority(1)), encode.Task("480p"))))
	if err != nil {
		log.Fatal(err)
	}
	tree, err := videos.Wait(ctx, id)
	fmt.Println(tree.Status, tree.Progress, err)
	// Output:
	// download talk.mov
	// encode 1080p
	// encode 480p
	// finished 1 <nil>
}

// The outcomes come as the tasks end.
func ExampleQueue_WaitEach() {
	encode := slmq.Define[string]("encode")
	ctx := context.Background()
	videos, stop := startExampleQueue(ctx, slmq.Handle(encode, slmq.JobFunc[string](func(_ context.Context, size string) error {
		if size == "8K" {
			return slmq.Bury(errors.New("too large"))
		}
		return nil
	})))
	defer stop()

	ids, err := videos.PushTasks(ctx, encode.Task("1080p", slmq.KeepResult()), encode.Task("8K", slmq.KeepResult()))
	if err != nil {
		log.Fatal(err)
	}
	for task, err := range videos.WaitEach(ctx, ids...) {
		fmt.Println(task.Job, task.Status, err)
	}
	// Unordered output:
	// encode finished <nil>
	// encode failed task failed: too large
}

// A job adds a child for each page that it finds, and a follow-up joins their results.
func ExampleRun_AddChildren() {
	split, count, sum := slmq.Define[string]("split"), slmq.Define[string]("count"), slmq.Define[string]("sum")
	totals := make(chan int, 1)

	splitJob := slmq.JobFunc[string](func(ctx context.Context, book string) error {
		var pages []slmq.Task
		for page := range strings.Lines(book) {
			pages = append(pages, count.Task(page))
		}
		return slmq.Current(ctx).AddChildren(ctx, pages...)
	})
	countJob := slmq.JobFunc[string](func(ctx context.Context, page string) error {
		return slmq.Current(ctx).SetResult(len(strings.Fields(page)))
	})
	sumJob := slmq.JobFunc[string](func(ctx context.Context, _ string) error {
		tree, err := slmq.Current(ctx).Tree(ctx)
		if err != nil {
			return err
		}
		total := 0
		for _, page := range tree[1:] {
			var words int
			if err := json.Unmarshal(page.Result, &words); err != nil {
				return slmq.Bury(err)
			}
			total += words
		}
		totals <- total
		return nil
	})

	ctx := context.Background()
	books, stop := startExampleQueue(ctx, slmq.Handle(split, splitJob), slmq.Handle(count, countJob), slmq.Handle(sum, sumJob))
	defer stop()
	_, err := books.PushTask(ctx, split.Task("call me\nearly in the morning\n", slmq.OnFinished(sum.Task("words"))))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-totals, "words")
	// Output: 6 words
}

// A child that is buried fails its parent, whose follow-up finds out why.
func ExampleOnFailed() {
	deploy, alert := slmq.Define[string]("deploy"), slmq.Define[string]("alert")
	alerted := make(chan struct{})

	deployJob := slmq.JobFunc[string](func(_ context.Context, host string) error {
		if host == "web-2" {
			return slmq.Bury(errors.New("the disk is full"))
		}
		return nil
	})
	alertJob := slmq.JobFunc[string](func(ctx context.Context, team string) error {
		defer close(alerted)
		tree, err := slmq.Current(ctx).Tree(ctx)
		for _, task := range tree {
			if task.Status == slmq.StatusFailed && task.Children == 0 {
				fmt.Printf("to %s: %s\n", team, task.Error)
			}
		}
		return err
	})

	ctx := context.Background()
	releases, stop := startExampleQueue(ctx, slmq.Handle(deploy, deployJob), slmq.Handle(alert, alertJob))
	defer stop()
	_, err := releases.PushTask(ctx, deploy.Task("canary",
		slmq.Children(deploy.Task("web-1"), deploy.Task("web-2")),
		slmq.OnFailed(alert.Task("on-call"))))
	if err != nil {
		log.Fatal(err)
	}
	<-alerted
	// Output: to on-call: the disk is full
}

// startExampleQueue returns a queue in a new SQLite file, with a worker that runs one
// task at a time.
func startExampleQueue(ctx context.Context, jobs ...slmq.Handler) (queue slmq.Queue, stop func()) {
	dir, err := os.MkdirTemp("", "slmq")
	if err != nil {
		log.Fatal(err)
	}
	queues, err := queuemanager.New(
		queuemanager.Config{URL: "sqlite:" + filepath.Join(dir, "slmq.db"), Defaults: queuemanager.QueueConfig{Concurrency: 1}},
		queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}}})
	if err != nil {
		log.Fatal(err)
	}
	worker, err := queues.Worker(jobs, "example")
	if err == nil {
		err = worker.Start(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	return queues.Pusher().Queue("example"), func() {
		if err := errors.Join(worker.Shutdown(ctx), queues.Close(), os.RemoveAll(dir)); err != nil {
			log.Fatal(err)
		}
	}
}
