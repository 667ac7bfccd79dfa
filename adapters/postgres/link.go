package postgres

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// link is the type link.
type link struct {
	Queue  string `json:"queue"`
	Prefix string `json:"prefix"`
	First  int    `json:"first"`
	Last   int    `json:"last"`

	Ran       string `json:"ran,omitzero"`
	Finished  string `json:"finished,omitzero"`
	Failed    string `json:"failed,omitzero"`
	Reopened  string `json:"reopened,omitzero"`
	Abandoned string `json:"abandoned,omitzero"`
	Deleted   string `json:"deleted,omitzero"`
	Retired   string `json:"retired,omitzero"`
	Stuck     string `json:"stuck,omitzero"`
	Unstuck   string `json:"unstuck,omitzero"`
	Dropped   string `json:"dropped,omitzero"`
}

// signals returns the field for each event.
func (l *link) signals() [adapters.EventCount]*string {
	return [...]*string{
		adapters.OnRan: &l.Ran, adapters.OnFinished: &l.Finished, adapters.OnFailed: &l.Failed, adapters.OnReopened: &l.Reopened,
		adapters.OnAbandoned: &l.Abandoned, adapters.OnDeleted: &l.Deleted, adapters.OnRetired: &l.Retired,
		adapters.OnStuck: &l.Stuck, adapters.OnUnstuck: &l.Unstuck, adapters.OnDropped: &l.Dropped,
	}
}

var signalNames = []string{
	adapters.Unblock: "unblock", adapters.SubtractOpen: "subtract_open", adapters.AddFailed: "add_failed",
	adapters.SubtractFailed: "subtract_failed", adapters.SubtractHold: "subtract_hold", adapters.AddRun: "add_run",
	adapters.Remove: "remove", adapters.RemoveDormant: "remove_dormant",
	adapters.AddStuckOpen: "add_stuck_open", adapters.SubtractStuckOpen: "subtract_stuck_open",
	adapters.AddStuckWait: "add_stuck_wait", adapters.SubtractStuckWait: "subtract_stuck_wait",
}

func linksOf(links []adapters.Link) []link {
	var stored []link
	for _, l := range links {
		one := link{Queue: l.Queue, Prefix: l.Prefix, First: l.First, Last: l.Last}
		for event, name := range one.signals() {
			*name = signalNames[l.On[event]]
		}
		stored = append(stored, one)
	}
	return stored
}

func (l link) public() adapters.Link {
	result := adapters.Link{Queue: l.Queue, Prefix: l.Prefix, First: l.First, Last: l.Last}
	for event, name := range l.signals() {
		result.On[event] = adapters.Signal(slices.Index(signalNames, *name))
	}
	return result
}
