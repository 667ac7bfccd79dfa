package slmqueue

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/text/codec"
)

// The keys in a body that are not the application's.
const (
	nameKey = "__name__"
	ownKey  = "__slmq__" // an envelope's header: all that SlmQueue has no place for

	// PHP's adapters set these on every pop, so in a body they are stale.
	idKey     = "__id__"
	handleKey = "receiptHandle"
	md5Key    = "md5"
)

// The keys in a message that let it be written again as it came.
const (
	binaryKey = "__binary__" // set if the content was base64
	jsonKey   = "__json__"   // a JSON list of the keys whose values were no strings
)

type metadata map[string]json.RawMessage

func (meta metadata) text(key string) (text string, ok bool) {
	raw := meta[key]
	ok = len(raw) > 0 && raw[0] == '"' && json.Unmarshal(raw, &text) == nil
	return text, ok
}

func (meta metadata) message() (m adapters.Message, err error) {
	// PHP has popped this job and pushed it again, perhaps with other content. It
	// is a new task then, which a done log must not take for the old one.
	_, pushedAgain := meta[idKey]

	m.Profile = adapters.DefaultProfile
	if header, ok := meta.text(ownKey); ok && !pushedAgain {
		if m, err = (envelope.Format{}).Decode([]byte(header)); err != nil {
			return m, fmt.Errorf("metadata %s: %w", ownKey, err)
		}
		m.Metadata, m.Blob = nil, ""
	}
	if m.Job, _ = meta.text(nameKey); m.Job == "" {
		return m, errors.New(`not a SlmQueue message: its "metadata" has no "__name__"`)
	}

	if _, fromSQS := meta[handleKey]; fromSQS && pushedAgain {
		delete(meta, handleKey)
		delete(meta, md5Key)
	}
	meta.copyTo(&m)
	return m, nil
}

// copyTo gives a message the application's keys, with JSON for what is no string.
func (meta metadata) copyTo(m *adapters.Message) {
	var notText []string
	for key, raw := range meta {
		if isReserved(key) || key == binaryKey || key == jsonKey {
			continue
		}
		value, ok := meta.text(key)
		if !ok {
			value, notText = string(raw), append(notText, key)
		}
		setMetadata(m, key, value)
	}
	if notText != nil {
		slices.Sort(notText)
		list, _ := json.Marshal(notText) // strings always encode
		setMetadata(m, jsonKey, string(list))
	}
}

func isReserved(key string) bool { return key == nameKey || key == ownKey || key == idKey }

func setMetadata(m *adapters.Message, key, value string) {
	if m.Metadata == nil {
		m.Metadata = map[string]string{}
	}
	m.Metadata[key] = value
}

func metadataOf(m adapters.Message) (meta metadata, err error) {
	var notText []string
	if err := (codec.JSON{}).Unmarshal([]byte(m.Metadata[jsonKey]), &notText); err != nil {
		return nil, fmt.Errorf("metadata %s: %w", jsonKey, err)
	}
	slices.Sort(notText)

	meta = metadata{}
	set := func(key string, value any) {
		if err == nil {
			meta[key], err = codec.JSON{}.Marshal(value)
		}
	}
	for key, value := range m.Metadata {
		switch _, isJSON := slices.BinarySearch(notText, key); {
		case isReserved(key):
			return nil, adapters.Unsupported("the metadata key %s is SlmQueue's own: choose another", key)
		case key == binaryKey || key == jsonKey:
		case isJSON:
			set(key, json.RawMessage(value))
		default:
			set(key, value)
		}
	}
	m.Payload, m.Metadata = nil, nil
	set(nameKey, m.Job)
	set(ownKey, strings.TrimSuffix(string(envelope.Append(nil, &m)), "\n"))
	return meta, err
}
