package sqs

import (
	"cmp"
	"maps"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
)

// noteName is the attribute of a buried message that says what its body cannot.
// Its value is a URL query, with these keys:
//
//	queue  where it came from, since queues may share a dead-letter queue
//	group  its group, on a FIFO queue
//	id     the task's ID and error, if the body could not take them
//	error
const noteName = "slmq.buried"

func withNote(a attributes, note url.Values) attributes {
	noted := attributes{}
	maps.Copy(noted, a)
	noted[noteName] = types.MessageAttributeValue{DataType: new("String"), StringValue: new(note.Encode())}
	return noted
}

func (r *receipt) note() url.Values {
	note, _ := url.ParseQuery(aws.ToString(r.MessageAttributes[noteName].StringValue)) // what it can read will do
	return note
}

// burialEntry gives up the note, if need be, rather than a byte of the message.
func (d *driver) burialEntry(dead *queue, s settling) sendEntry {
	note := url.Values{"queue": {d.name}}
	entry := sendEntry{MessageAttributes: s.MessageAttributes, MessageGroupId: token(s.group())}
	if d.fifo {
		// In a group of its own, it hides no other buried task from a listing.
		note.Set("group", s.group())
		entry.MessageGroupId, entry.MessageDeduplicationId = s.MessageId, s.MessageId
	}

	room := dead.limit - sizeOf(withNote(s.MessageAttributes, note))
	body, err := d.writer(room).Settle(s.body(), s.Settle)
	if err != nil || s.Delivery.Err != nil {
		body = s.body()
		note.Set("id", s.Delivery.ID)
		note.Set("error", "")
		room = dead.limit - len(body) - sizeOf(withNote(s.MessageAttributes, note))
		length := min(len(s.Error), max(room, 0)/len("%FF"))
		note.Set("error", strings.ToValidUTF8(s.Error[:length], ""))
	}
	entry.MessageBody = new(string(body))
	if noted := withNote(s.MessageAttributes, note); len(noted) <= maxAttributes && len(body)+sizeOf(noted) <= dead.limit {
		entry.MessageAttributes = noted
	}
	return entry
}

// retryEntry returns the copy that brings a buried task back.
func (d *driver) retryEntry(main *queue, r *receipt) sendEntry {
	entry := sendEntry{MessageAttributes: maps.Clone(r.MessageAttributes), MessageGroupId: token(cmp.Or(r.note().Get("group"), r.group()))}
	delete(entry.MessageAttributes, noteName)
	if d.fifo {
		// SQS would drop it as a repeat under the ID that it first came with.
		entry.MessageDeduplicationId = r.MessageId
	}
	body, err := d.writer(main.limit - sizeOf(entry.MessageAttributes)).Retry(r.body())
	if err != nil {
		body = r.body()
	}
	entry.MessageBody = new(string(body))
	return entry
}

// buriedTask also tells whether the body could be decoded.
func (d *driver) buriedTask(r *receipt) (task adapters.Task, decoded bool) {
	m, err := d.decode(r)
	note := r.note()
	m.ID, m.Delay = cmp.Or(note.Get("id"), m.ID), 0
	m.Error = cmp.Or(note.Get("error"), m.Error)
	task = adapters.Task{Message: m, Status: adapters.Failed}
	switch {
	case len(note) > 0:
		task.EndedAt = r.sent()
	case m.Error == "" && err != nil:
		task.Error = err.Error()
	case m.Error == "":
		task.Error = "moved to the dead-letter queue by SQS or by another program"
	}
	return task, err == nil
}
