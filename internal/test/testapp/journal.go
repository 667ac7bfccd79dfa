package testapp

import (
	"bytes"
	"encoding/json"
	"os"
)

// Journal is a file of entries that any number of processes write, and that the
// test follows. Each entry is appended in one write, so a kill loses none that
// [Journal.Write] has returned from.
type Journal[Entry any] struct {
	file   *os.File
	unread bytes.Buffer
}

// OpenJournal creates the file if it is missing.
func OpenJournal[Entry any](path string) (*Journal[Entry], error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	return &Journal[Entry]{file: file}, err
}

// Write is safe for concurrent use. It panics on an error, since a journal with a
// gap proves nothing.
func (j *Journal[Entry]) Write(e Entry) {
	line, err := json.Marshal(e)
	if err == nil {
		// A kill can cut a write short where it crosses a page. The separator in
		// front, as in RFC 7464, keeps the stump apart from the next entry.
		_, err = j.file.Write(append(append([]byte{separator}, line...), '\n'))
	}
	if err != nil {
		panic(err)
	}
}

const separator = 0x1e

// Read returns the entries that are new since its last call. A process that reads
// does not write.
func (j *Journal[Entry]) Read() ([]Entry, error) {
	if _, err := j.unread.ReadFrom(j.file); err != nil {
		return nil, err
	}
	return decode[Entry](&j.unread)
}

// Last returns the entries in so many bytes at the end. It is for a process that writes.
func (j *Journal[Entry]) Last(size int64) ([]Entry, error) {
	info, err := j.file.Stat()
	if err != nil {
		return nil, err
	}
	text := make([]byte, min(size, info.Size()))
	if _, err := j.file.ReadAt(text, info.Size()-int64(len(text))); err != nil {
		return nil, err
	}
	start := bytes.IndexByte(text, separator)
	if start < 0 {
		return nil, nil
	}
	return decode[Entry](bytes.NewBuffer(text[start:]))
}

// decode takes the whole lines out of a buffer.
func decode[Entry any](text *bytes.Buffer) (entries []Entry, err error) {
	for err == nil && bytes.IndexByte(text.Bytes(), '\n') >= 0 {
		var e Entry
		line, _ := text.ReadBytes('\n')
		err = json.Unmarshal(line[bytes.LastIndexByte(line, separator)+1:], &e)
		entries = append(entries, e)
	}
	return entries, err
}

// Close closes the file.
func (j *Journal[Entry]) Close() error { return j.file.Close() }
