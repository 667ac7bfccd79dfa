package serve_test

import (
	"net/http"
	"os"

	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

func ExampleNew() {
	var manager *queuemanager.Manager // the application's
	mux := http.NewServeMux()

	api := serve.New(manager, serve.Options{Token: os.Getenv("JOBS_TOKEN"), Hosts: []string{"app.example.com"}})
	mux.Handle("/jobs/", http.StripPrefix("/jobs", api))
}
