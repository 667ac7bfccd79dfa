//go:build unix

package chaos

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/internal/test/testapp"
)

// plannedFault is a fault that is yet to strike.
type plannedFault struct {
	kind   kind
	role   role // some process of this role must have work in hand
	server int  // for a fault of a server or of the network
	length time.Duration
}

// noServer stands for the SQLite file.
const noServer = -1

// maxProcessFaults is how many faults of single processes come with one of each that strikes all. The latter halt
// all work, and so take most of a campaign's time.
const maxProcessFaults = 64

// planRound returns each fault of the site's servers and files, and some of single processes, in random order.
func (c *campaign) planRound() []plannedFault {
	round := c.sharedFaults()
	size := len(round) + min(max(c.faults-len(round), 2), maxProcessFaults)
	for len(round) < size {
		round = append(round, c.processFaults()...)
	}
	return c.shuffle(append(round[:size], plannedFault{kind: deploy, role: worker}))
}

func (c *campaign) sharedFaults() []plannedFault {
	round := c.serverFaults(worker, func(k kind) bool { return k.isShared() })
	if c.site.database != nil {
		round = append(round, plannedFault{kind: lock, role: worker, server: noServer}, plannedFault{kind: snapshot, role: worker, server: noServer})
	}
	if c.site.database != nil && testapp.CanLimitFiles {
		round = append(round, plannedFault{kind: fullDisk, role: worker, server: noServer})
	}
	return round
}

// processFaults returns each fault that can strike a worker, and some for producers and operators, in random order.
func (c *campaign) processFaults() []plannedFault {
	round := []plannedFault{{kind: kill, role: worker}, {kind: kill, role: producer}, {kind: freeze, role: worker}}
	if c.site.database != nil {
		round = append(round, plannedFault{kind: killWrite, role: worker}, plannedFault{kind: killWrite, role: producer})
	}
	round = append(round, c.serverFaults(worker, func(k kind) bool { return !k.isShared() })...)
	round = append(round, c.serverFaults(producer, func(k kind) bool { return k == mute })...)
	extras := append(c.serverFaults(producer, func(k kind) bool { return k == cut || k == stall }), plannedFault{kind: freeze, role: producer})
	if c.release == "" && c.history.workload.Store && c.history.workload.isMixed() {
		forOperators := append(c.serverFaults(operator, func(k kind) bool { return k == mute }), plannedFault{kind: kill, role: operator})
		round = append(round, forOperators[c.random.IntN(len(forOperators))])
	}
	return c.shuffle(append(round, extras[c.random.IntN(len(extras))]))
}

// serverFaults returns the wanted faults of each server. Of those that have one name, it picks one.
func (c *campaign) serverFaults(r role, wanted func(kind) bool) (round []plannedFault) {
	for _, i := range c.random.Perm(len(c.site.servers)) {
		s := c.site.servers[i]
		for _, k := range s.faults {
			isPlanned := slices.ContainsFunc(round, func(other plannedFault) bool { return other.kind == k && c.site.servers[other.server].name == s.name })
			if wanted(k) && !isPlanned {
				round = append(round, plannedFault{kind: k, role: r, server: i})
			}
		}
	}
	return round
}

// shuffle also gives each fault its length. Most last for less than a lease in some rounds and for more in others.
func (c *campaign) shuffle(round []plannedFault) []plannedFault {
	for i := range round {
		round[i].length = c.lengthOf(round[i].kind)
	}
	c.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	return round
}

func (c *campaign) lengthOf(k kind) time.Duration {
	lease := c.site.features.lease()
	switch long := c.random.IntN(4) == 0; {
	case k == kill, k == killWrite, k == deploy:
		return 0
	case k == snapshot:
		return testapp.Scale(2*lease, 5*lease)
	case k == stall && long:
		return 12 * time.Second // past the deadline of a call
	case k == stall, k == freeze, k == hang, long:
		return between(c.random, lease*3/4, lease*3/2)
	case k == fullDisk, k == fullMemory:
		return between(c.random, lease/8, lease/2)
	}
	return between(c.random, 0, lease/8)
}
