package spool

import (
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/plancodec"
)

// A spooled task keeps its id and its job's name. Its payload is the envelope of
// the real message, and these keys of its metadata hold the rest. The SQL function
// push of the Postgres adapter writes this format too.
const (
	versionKey = "spool"
	dueKey     = "due"
	planKey    = "plan"

	version = "1"
)

func pack(m adapters.Message, pushed time.Time) adapters.Message {
	metadata := map[string]string{versionKey: version, dueKey: pushed.Add(m.Delay).UTC().Format(time.RFC3339Nano)}
	body, plan := plancodec.Encode(&m)
	if plan != nil {
		metadata[planKey] = string(plan)
	}
	return adapters.Message{ID: m.ID, Job: m.Job, Profile: adapters.DefaultProfile, Metadata: metadata, Payload: body}
}

// unpack returns the real message, with what is left of its delay.
func unpack(spooled adapters.Message) (adapters.Message, error) {
	if found := spooled.Metadata[versionKey]; found != version {
		return adapters.Message{}, fmt.Errorf("the task has spool version %q, and this slmq reads %s; upgrade it, then retry the task", found, version)
	}
	due, dueErr := time.Parse(time.RFC3339Nano, spooled.Metadata[dueKey])
	m, err := plancodec.Decode(spooled.Payload, []byte(spooled.Metadata[planKey]))
	if m.Delay > 0 {
		m.Delay = max(time.Until(due), 0)
	}
	return m, errors.Join(dueErr, err)
}
