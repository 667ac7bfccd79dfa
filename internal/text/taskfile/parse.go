package taskfile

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
	"github.com/slmq/go-slmq/internal/support/dag"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

const example = `{"job": "resize", "payload": {"width": 200}}`

// keys has the keys of a task by their parse.Key, and keyNames has their names. Only an option has a set.
var keys, keyNames = func() (byKey map[string]Option, names []string) {
	all := Known()
	for _, name := range []string{
		"job", "payload", "payload-base64", "metadata", "queue", "name", "after", "children", "on-finished", "on-failed", "on-ended",
	} {
		all = append(all, Option{Name: name})
	}
	byKey = map[string]Option{}
	for _, key := range all {
		byKey[parse.Key(key.Name)], names = key, append(names, key.Name)
	}
	return byKey, names
}()

// Keys lists the keys that a task may have.
func Keys() []string { return slices.Clone(keyNames) }

// parser turns a line into a task.
type parser struct {
	cursor
	queues []string // that the line has named so far

	size, dependencies int // of the line's tree so far
}

func (p *parser) parse(line []byte) (task slmq.Task, queue string, err error) {
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return task, "", errors.New("it is not UTF-8 text; save the file as UTF-8")
	}
	if !json.Valid(line) {
		return task, "", syntaxError(line)
	}
	p.rest = line
	return p.task()
}

func syntaxError(line []byte) error {
	line = bytes.TrimRight(line, "\r\n")
	err := json.Unmarshal(line, &struct{}{})
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if strings.HasSuffix(syntax.Error(), "exceeded max depth") { // encoding/json has no type for it
			return fmt.Errorf("it nests too deeply: a tree may have %d levels, and a line's JSON 10000", adapters.MaxTreeDepth)
		}
		err = fmt.Errorf("%w at column %d", err, column(line, syntax))
	}
	if bytes.Contains(line, []byte("}\r")) && !bytes.Contains(line, []byte("\n")) {
		return errors.New("the lines end in a bare CR; save the file with LF or CRLF")
	}
	return fmt.Errorf("%w; each line is one whole JSON object, such as %s", err, example)
}

// column returns the place of a syntax error in a line, from 1.
func column(line []byte, syntax *json.SyntaxError) int {
	// An offset is that of the bad byte under GOEXPERIMENT=jsonv2, and of the next one otherwise.
	first, _ := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte("?"), &struct{}{}))
	end := int(syntax.Offset-first.Offset) + 1
	return utf8.RuneCount(line[:min(end, len(line))])
}

// draft is a task whose keys are being read.
type draft struct {
	job, queue string
	payload    json.RawMessage
	binary     []byte // in its place
	options    Options

	hasJob, hasChildren bool // it has the key, even if with an empty value
}

func (p *parser) task() (task slmq.Task, queue string, err error) {
	if p.size++; p.size > adapters.MaxTreeSize {
		return task, "", fmt.Errorf("the tree has more than %d tasks; split it", adapters.MaxTreeSize)
	}
	if !p.enter('{') {
		return task, "", errors.New("a task is a JSON object, such as " + example)
	}
	var d draft
	seen := make([]string, 0, 8)
	for p.more() {
		name, _ := p.text() // a key is a string
		key, known := keys[parse.Key(name)]
		switch {
		case !known:
			return task, "", parse.Unknown("key", name, keyNames)
		case slices.Contains(seen, key.Name):
			return task, "", fmt.Errorf("the key %q is given twice", key.Name)
		}
		seen = append(seen, key.Name)
		if err := p.value(&d, key); err != nil {
			return task, "", err
		}
	}
	task, err = d.task()
	return task, d.queue, err
}

func (d *draft) task() (slmq.Task, error) {
	options, err := d.options.List()
	hasJSON := d.payload != nil && string(d.payload) != "null"
	switch {
	case hasJSON && d.binary != nil:
		return slmq.Task{}, errors.New(`give "payload" or "payload-base64", not both`)
	case d.job != "" && d.binary != nil:
		return slmq.NewTask(d.job, d.binary, options...), err
	case d.job != "" && d.payload != nil:
		return slmq.NewTask(d.job, d.payload, options...), err
	case d.job != "":
		return slmq.NewTask(d.job, nil, options...), err
	case d.hasJob || !d.hasChildren:
		return slmq.Task{}, errors.New(`a task needs a "job"`)
	case hasJSON || d.binary != nil:
		return slmq.Task{}, errors.New(`a task with a "payload" needs a "job"`)
	}
	return slmq.Graph().With(options...), err
}

func (p *parser) value(d *draft, key Option) error {
	switch {
	case key.Name == "payload":
		d.payload = bytes.Clone(p.raw())
		return nil
	case p.null():
		return nil
	case key.Name == "metadata":
		return p.metadata(d)
	case key.Name == "children":
		return p.children(d)
	case key.Name == "on-finished":
		return p.nested(d, slmq.OnFinished)
	case key.Name == "on-failed":
		return p.nested(d, slmq.OnFailed)
	case key.Name == "on-ended":
		return p.nested(d, slmq.OnEnded)
	case key.Name == "after":
		return p.after(d)
	}

	text, err := p.text()
	switch {
	case err != nil:
	case text != strings.TrimSpace(text) && slices.Contains([]string{"job", "queue", "profile"}, key.Name):
		err = fmt.Errorf("%.200q starts or ends with a space, so no worker would take the task", text)
	case key.Name == "job":
		d.job, d.hasJob = text, true
	case key.Name == "payload-base64":
		d.binary, err = base64.StdEncoding.DecodeString(text)
	case key.Name == "name":
		d.options.Add(slmq.Name(text))
	case key.Name == "queue":
		d.queue, p.queues = text, append(p.queues, text)
		d.options.Add(slmq.InQueue(text))
	default:
		err = d.options.Set(key, text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key.Name, err)
	}
	return nil
}

func (p *parser) metadata(d *draft) error {
	if p.enter('[') {
		if p.enter(']') { // as PHP writes an empty array
			return nil
		}
	} else if p.enter('{') {
		return p.metadataEntries(d)
	}
	return errors.New(`metadata: it must be an object, such as {"user": "ann"}`)
}

func (p *parser) metadataEntries(d *draft) error {
	for p.more() {
		key, _ := p.text() // a key is a string
		if p.null() {
			continue
		}
		value, err := p.text()
		if err != nil {
			return fmt.Errorf("metadata %.200q: %w", key, err)
		}
		d.options.Add(slmq.Metadata(key, value))
	}
	return nil
}

func (p *parser) after(d *draft) error {
	if !p.enter('[') {
		return errors.New(`after: it must be a list of names, such as ["fetch"]`)
	}
	var names []string
	for p.more() {
		name, err := p.text()
		if err != nil {
			return fmt.Errorf("after: %w", err)
		}
		p.dependencies++
		if p.dependencies > adapters.MaxDependencies {
			return dag.ErrTooManyDependencies
		}
		names = append(names, name)
	}
	d.options.Add(slmq.After(names...))
	return nil
}

func (p *parser) children(d *draft) error {
	d.hasChildren = true
	if !p.enter('[') {
		return errors.New("children: it must be a list of tasks")
	}
	for p.more() {
		if err := p.nested(d, func(child slmq.Task) slmq.Option { return slmq.Children(child) }); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) nested(d *draft, role func(slmq.Task) slmq.Option) error {
	task, _, err := p.task()
	d.options.Add(role(task))
	return err
}
