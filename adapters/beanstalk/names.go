package beanstalk

import (
	"regexp"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// separator is in no queue's or profile's name, so a tube has one owner.
	separator   = ";"
	notesSuffix = separator + separator + "buried"
	bellPrefix  = separator + "slmq-"

	defaultTube = "default" // always exists

	maxTube  = 199 // the client's limit, which is one below the server's
	maxQueue = maxTube - len(notesSuffix)

	alphabet = "letters, digits and - + / . $ _ ( )"
)

// A name that the client or the server rejects puts a connection out of step,
// or a job in the wrong tube, so none is used unchecked.
var legal = regexp.MustCompile(`^[A-Za-z0-9+/.$_()-]+$`)

// queueName is the checked name of a queue, and names its tubes.
type queueName string

func newQueueName(name string) (queueName, error) {
	if !legal.MatchString(name) || name[0] == '-' || len(name) > maxQueue {
		return "", adapters.Unsupported(`beanstalkd cannot have a queue %q: set its "name" to at most %d of %s, not starting with "-"`,
			name, maxQueue, alphabet)
	}
	return queueName(name), nil
}

func (q queueName) tube(profile string) (string, error) {
	if profile == adapters.DefaultProfile {
		return string(q), nil
	}
	if room := maxTube - len(q) - len(separator); !legal.MatchString(profile) || len(profile) > room {
		return "", adapters.Unsupported("beanstalkd cannot have a profile %q on queue %s: use at most %d of %s", profile, q, room, alphabet)
	}
	return string(q) + separator + profile, nil
}

// profile is the inverse of tube.
func (q queueName) profile(tube string) (profile string, ok bool) {
	if tube == string(q) {
		return adapters.DefaultProfile, true
	}
	if profile, ok = strings.CutPrefix(tube, string(q)+separator); !ok {
		return "", false
	}
	same, err := q.tube(profile)
	return profile, err == nil && same == tube
}

// among returns the tubes that hold the queue's tasks, of those on a server.
func (q queueName) among(listed []string) []string {
	tubes := []string{string(q)}
	for _, tube := range listed {
		if _, ok := q.profile(tube); ok && tube != string(q) {
			tubes = append(tubes, tube)
		}
	}
	return tubes
}

func (q queueName) buriedIndex() string { return string(q) + notesSuffix }
