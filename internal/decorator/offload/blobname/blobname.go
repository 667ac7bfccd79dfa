// Package blobname names offloaded payloads.
//
// A name tells that slmq has made the blob, so that a sweep leaves other files alone.
package blobname

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Prefix starts every name, and holds the version of the naming.
const Prefix = "slmq1-"

// markSuffix ends the names of the empty blobs that earlier releases put beside a blob.
const markSuffix = ".unsent"

var pattern = regexp.MustCompile(`^` + Prefix + `[0-9a-f]{16}-[0-9a-f]{16}-[0-9a-f]{32}$`)

// delayTag starts the last part of a name that states a delay. The seconds follow
// in four bytes, and the rest is random, as all of it is in other names.
const delayTag = "de1a7ed0"

// New returns a name that no other blob has, not even one of the same task. It
// states the task's delay, since not every broker can show a sweep a delayed task.
func New(queue, id string, delay time.Duration) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	owner := Prefix + digest(queue) + "-" + digest(id) + "-"
	if delay <= 0 {
		return owner + hex.EncodeToString(random[:])
	}
	seconds := min(int64(delay/time.Second)+1, math.MaxUint32)
	return fmt.Sprintf("%s%s%08x%x", owner, delayTag, seconds, random[:8])
}

// Delay returns the delay that a name states, rounded up, or zero.
func Delay(name string) time.Duration {
	rest, tagged := strings.CutPrefix(name[strings.LastIndex(name, "-")+1:], delayTag)
	if !tagged || !Valid(name) {
		return 0
	}
	seconds, _ := strconv.ParseUint(rest[:8], 16, 32) // a valid name has hex digits here
	return time.Duration(seconds) * time.Second
}

// Valid tells whether [New] could have made the name.
func Valid(name string) bool { return pattern.MatchString(name) }

// Ours tells whether the name is that of a blob or of its mark.
func Ours(name string) bool { return Valid(strings.TrimSuffix(name, markSuffix)) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
