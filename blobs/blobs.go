// Package blobs keeps the payloads that are too large for a broker.
//
// A queue's "offload" setting names a [Store]. Directories are built in, and
// package s3 is the [Plugin] for Amazon S3.
package blobs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Store keeps blobs by name. A name is a plain file name, and is written once.
//
// A store is safe for concurrent use, and marks failures that may pass with
// adapters.ErrUnreachable.
type Store interface {
	// Put returns once the blob is durable.
	Put(ctx context.Context, name string, data []byte) error

	// Get fails with adapters.ErrNotFound only if the store is there and the blob
	// is not, because that buries a task.
	Get(ctx context.Context, name string) ([]byte, error)

	// Delete succeeds if there is no such blob.
	Delete(ctx context.Context, name string) error

	// List yields the blobs whose names start with the prefix, and ends after an
	// error. Blobs may be deleted meanwhile.
	List(ctx context.Context, prefix string) iter.Seq2[Info, error]
}

// Info describes a blob.
type Info struct {
	Name string
	Size int64
	Age  time.Duration
}

// Plugin opens one kind of store.
type Plugin interface {
	// Schemes lists the URL schemes that the plugin serves, in lower case.
	Schemes() []string

	// Open checks the URL and returns its store, without waiting for the network.
	// Its errors never repeat a password. A store that holds connections is also
	// an [io.Closer].
	Open(url string) (Store, error)
}

// A single letter before a colon is a Windows drive.
var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+):`)

// Open returns the store at a location: a directory's path, a file: URL, or a URL
// that one of the plugins serves.
func Open(location string, plugins ...Plugin) (Store, error) {
	match := schemePattern.FindStringSubmatch(location)
	if match == nil {
		return Dir(location)
	}
	scheme := strings.ToLower(match[1])
	for _, plugin := range plugins {
		if slices.Contains(plugin.Schemes(), scheme) {
			return plugin.Open(location)
		}
	}
	if scheme == "file" {
		return openFileURL(location)
	}
	return nil, fmt.Errorf("no blob store serves %q: name a directory, or add the plugin, such as s3.Plugin from blobs/s3", scheme+":")
}

func openFileURL(location string) (Store, error) {
	u, err := url.Parse(location)
	if err != nil || u.Host != "" && u.Host != "localhost" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("a directory is given as a path, or as file:///absolute/path")
	}
	if u.Opaque != "" {
		path, err := url.PathUnescape(u.Opaque)
		if err != nil {
			return nil, err
		}
		return Dir(path)
	}
	if rest := strings.TrimPrefix(u.Path, "/"); filepath.VolumeName(rest) != "" {
		return Dir(rest)
	}
	return Dir(u.Path)
}
