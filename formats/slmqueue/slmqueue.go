// Package slmqueue is the message format of PHP's SlmQueue, from 0.4 to 3.3. It
// lets PHP and Go push to each other over beanstalkd or SQS.
//
// Payloads are PHP's serialize() text. They go into and come from ordinary Go
// values, by the tags of encoding/json.
package slmqueue

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/formats/slmqueue/internal/php"
	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/queuemanager"
)

// Plugin offers the format under the name "slmqueue". Its options are the fields
// of [Format].
func Plugin() queuemanager.FormatPlugin {
	return queuemanager.FormatPlugin{Name: "slmqueue", New: func(_ string, options queuemanager.Setting) (adapters.Format, error) {
		var f Format
		err := options.Decode(&f)
		return f, err
	}}
}

// Format implements [adapters.Format], [adapters.Codec] and [adapters.Shared].
type Format struct {
	// Binary lists the jobs whose PHP class implements BinaryMessageInterface.
	// Only a push needs it: a body shows whether it is binary.
	Binary []string `yaml:"binary"`
}

type body struct {
	Content  *string  `json:"content"`
	Metadata metadata `json:"metadata"`
}

// SharedWith implements [adapters.Shared].
func (Format) SharedWith() string { return "SlmQueue" }

// Marshal implements [adapters.Codec].
func (Format) Marshal(payload any) ([]byte, error) { return php.Marshal(payload) }

// Unmarshal implements [adapters.Codec].
func (Format) Unmarshal(data []byte, payload any) error { return php.Unmarshal(data, payload) }

// Encode implements [adapters.Format]. The body is always fit for SQS.
func (f Format) Encode(m adapters.Message, _ bool) ([]byte, error) {
	if m.Blob != "" {
		return nil, adapters.Unsupported("SlmQueue cannot read an offloaded payload: store the data elsewhere and push a reference to it")
	}
	if m.Sealed {
		return nil, adapters.Unsupported(`SlmQueue cannot read an encrypted payload: remove "encrypt" from the queue wherever it is pushed to`)
	}
	content := string(m.Payload)
	if content == "" {
		content = "N;"
	}
	if slices.Contains(f.Binary, m.Job) || m.Metadata[binaryKey] != "" {
		content = base64.StdEncoding.EncodeToString([]byte(content))
	} else if !utf8.ValidString(content) {
		return nil, adapters.Unsupported(`the payload of job %q has binary data: list the job under "binary" in the queue's "format-options", `+
			"and have its PHP class implement BinaryMessageInterface", m.Job)
	}
	meta, err := metadataOf(m)
	if err != nil {
		return nil, err
	}
	data, err := codec.JSON{}.Marshal(body{&content, meta})
	// JSON escapes every other character that SQS refuses.
	data = bytes.ReplaceAll(data, []byte("\ufffe"), []byte(`\ufffe`))
	return bytes.ReplaceAll(data, []byte("\uffff"), []byte(`\uffff`)), err
}

// Decode implements [adapters.Format]. It leaves the content unread, since the
// job may be one that only PHP knows.
func (Format) Decode(data []byte) (adapters.Message, error) {
	var b body
	if err := json.Unmarshal(data, &b); err != nil {
		return adapters.Message{}, fmt.Errorf("not a SlmQueue message: %w", err)
	}
	if b.Content == nil || !utf8.Valid(data) {
		return adapters.Message{}, errors.New(`not a SlmQueue message: it must be UTF-8 and have a "content"`)
	}
	m, err := b.Metadata.message()
	if err != nil {
		return adapters.Message{}, err
	}
	m.Payload = []byte(*b.Content)
	// Serialized text has a colon or a semicolon as its second byte, so it is never base64.
	if decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*b.Content, "=")); err == nil && len(decoded) > 0 {
		m.Payload = decoded
		setMetadata(&m, binaryKey, "1")
	}
	return m, nil
}
