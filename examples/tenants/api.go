package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// API is what tenants call. It takes the tenant from the path, where a real one would take it from a login.
type API struct {
	http.ServeMux
	push      *slmq.Pusher
	scheduler *schedules.Scheduler
}

// NewAPI is an fx constructor.
func NewAPI(push *slmq.Pusher, scheduler *schedules.Scheduler) *API {
	a := &API{push: push, scheduler: scheduler}
	a.handle("POST /{tenant}/billing", a.bill)
	a.handle("POST /{tenant}/events", a.addEvent)
	a.handle("PUT /{tenant}/products/{id}", a.editProduct)
	a.handle("GET /{tenant}/reports", a.listReports)
	a.handle("PUT /{tenant}/reports/{name}", func(r *http.Request) (string, error) {
		return "saved", scheduler.Put(r.Context(), reportOf(r).schedule(r.FormValue("cron"), r.FormValue("zone")))
	})
	a.handle("POST /{tenant}/reports/{name}/pause", func(r *http.Request) (string, error) {
		return "paused", scheduler.Pause(r.Context(), reportOf(r).scheduleName())
	})
	a.handle("POST /{tenant}/reports/{name}/resume", func(r *http.Request) (string, error) {
		return "resumed", scheduler.Resume(r.Context(), reportOf(r).scheduleName())
	})
	a.handle("DELETE /{tenant}/reports/{name}", func(r *http.Request) (string, error) {
		return "removed", scheduler.Remove(r.Context(), reportOf(r).scheduleName())
	})
	return a
}

func (a *API) bill(r *http.Request) (string, error) {
	month := Month{Tenant: r.PathValue("tenant"), Name: r.FormValue("month")}
	return a.push.Queue(billingQueue).PushTask(r.Context(), billingTask(month))
}

func (a *API) addEvent(r *http.Request) (string, error) {
	event := Event{Tenant: r.PathValue("tenant"), Customer: r.FormValue("customer"), Type: r.FormValue("type")}
	return a.push.Queue(hooksQueue).PushTask(r.Context(), eventTask(event))
}

func (a *API) editProduct(r *http.Request) (string, error) {
	product := Product{Tenant: r.PathValue("tenant"), ID: r.PathValue("id"), Title: r.FormValue("title")}
	return a.push.Queue(searchQueue).PushTask(r.Context(), indexTask(product))
}

// listReports gives a tenant's first thousand.
func (a *API) listReports(r *http.Request) (string, error) {
	page, err := a.scheduler.List(r.Context(), schedules.Query{Prefix: r.PathValue("tenant") + "/"})
	var lines []string
	for _, state := range page.States {
		lines = append(lines, fmt.Sprintf("%s: %s, paused: %t", state.Name, state.Cron, state.Paused))
	}
	return strings.Join(lines, "\n"), err
}

func reportOf(r *http.Request) Report {
	return Report{Tenant: r.PathValue("tenant"), Name: r.PathValue("name")}
}

// handle answers with an action's text, or with its error.
func (a *API) handle(pattern string, action func(*http.Request) (string, error)) {
	a.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		text, err := action(r)
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintln(w, text)
		case errors.Is(err, schedules.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, slmq.ErrNotFound):
			http.NotFound(w, r)
		default:
			log.Print(err)
			http.Error(w, "the request failed", http.StatusInternalServerError)
		}
	})
}
