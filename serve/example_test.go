package serve_test

import (
	"log"
	"net/http"
	"os"

	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

func ExampleNew() {
	var manager *queuemanager.Manager // the application's
	mux := http.NewServeMux()

	api, err := serve.New(manager, serve.Options{Token: os.Getenv("JOBS_TOKEN"), Hosts: []string{"app.example.com"}})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/jobs/", http.StripPrefix("/jobs", api))
}
