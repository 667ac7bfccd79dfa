// Package blobname names offloaded payloads.
//
// A name tells whose blob it is, so that a deletion knows which tasks to look
// up, and a sweep leaves other files alone.
package blobname

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// Prefix starts every name, and holds the version of the naming.
const Prefix = "slmq1-"

// markSuffix ends the names of the empty blobs that earlier releases put beside a blob.
const markSuffix = ".unsent"

var pattern = regexp.MustCompile(`^` + Prefix + `[0-9a-f]{16}-[0-9a-f]{16}-[0-9a-f]{32}$`)

// New returns a name that no other blob has, not even one of the same task.
func New(queue, id string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return TaskPrefix(queue, id) + hex.EncodeToString(random[:])
}

// QueuePrefix starts the names of a queue's blobs.
func QueuePrefix(queue string) string { return Prefix + digest(queue) + "-" }

// TaskPrefix starts the names of a task's blobs.
func TaskPrefix(queue, id string) string { return QueuePrefix(queue) + digest(id) + "-" }

// TaskOf returns the [TaskPrefix] that a name starts with.
func TaskOf(name string) string { return name[:strings.LastIndex(name, "-")+1] }

// Valid tells whether [New] could have made the name.
func Valid(name string) bool { return pattern.MatchString(name) }

// Ours tells whether the name is that of a blob or of its mark.
func Ours(name string) bool { return Valid(strings.TrimSuffix(name, markSuffix)) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
