package dashboard_test

import (
	"net/http"
	"os"

	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/queuemanager"
)

func Example() {
	var manager *queuemanager.Manager // from queuemanager.New, or injected by fx
	mux := http.NewServeMux()

	mux.Handle("/admin/jobs/", dashboard.New(inspect.New(manager), dashboard.Options{
		Password: os.Getenv("JOBS_PASSWORD"),
		Hosts:    []string{"shop.example.com"},
	}))
}
