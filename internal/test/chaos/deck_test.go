//go:build unix

package chaos

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/internal/test/testapp"
)

// card is a fault that is yet to strike.
type card struct {
	kind   kind
	role   role // some process of this role must have work in hand
	server int  // for a fault of a server or of the network
	length time.Duration
}

// noServer stands for the SQLite file.
const noServer = -1

// maxProcessCards is how many faults of single processes come with one of each that strikes all. The latter halt
// all work, and so take most of a campaign's time.
const maxProcessCards = 64

// deal returns each fault of the site's servers and files, and some of single processes, in random order.
func (c *campaign) deal() []card {
	deck := c.sharedCards()
	size := len(deck) + min(max(c.faults-len(deck), 2), maxProcessCards)
	for len(deck) < size {
		deck = append(deck, c.processCards()...)
	}
	return c.shuffle(append(deck[:size], card{kind: deploy, role: worker}))
}

func (c *campaign) sharedCards() []card {
	deck := c.serverCards(worker, func(k kind) bool { return k.isShared() })
	if c.site.database != nil {
		deck = append(deck, card{kind: lock, role: worker, server: noServer}, card{kind: snapshot, role: worker, server: noServer})
	}
	if c.site.database != nil && testapp.CanLimitFiles {
		deck = append(deck, card{kind: fullDisk, role: worker, server: noServer})
	}
	return deck
}

// processCards returns each fault that can strike a worker, and some for producers and operators, in random order.
func (c *campaign) processCards() []card {
	deck := []card{{kind: kill, role: worker}, {kind: kill, role: producer}, {kind: freeze, role: worker}}
	if c.site.database != nil {
		deck = append(deck, card{kind: killWrite, role: worker}, card{kind: killWrite, role: producer})
	}
	deck = append(deck, c.serverCards(worker, func(k kind) bool { return !k.isShared() })...)
	deck = append(deck, c.serverCards(producer, func(k kind) bool { return k == mute })...)
	extras := append(c.serverCards(producer, func(k kind) bool { return k == cut || k == stall }), card{kind: freeze, role: producer})
	if c.release == "" && c.history.workload.Store && c.history.workload.isMixed() {
		forOperators := append(c.serverCards(operator, func(k kind) bool { return k == mute }), card{kind: kill, role: operator})
		deck = append(deck, forOperators[c.random.IntN(len(forOperators))])
	}
	return c.shuffle(append(deck, extras[c.random.IntN(len(extras))]))
}

// serverCards returns the wanted faults of each server. Of those that have one name, it picks one.
func (c *campaign) serverCards(r role, wanted func(kind) bool) (deck []card) {
	for _, i := range c.random.Perm(len(c.site.servers)) {
		s := c.site.servers[i]
		for _, k := range s.faults {
			isDealt := slices.ContainsFunc(deck, func(other card) bool { return other.kind == k && c.site.servers[other.server].name == s.name })
			if wanted(k) && !isDealt {
				deck = append(deck, card{kind: k, role: r, server: i})
			}
		}
	}
	return deck
}

// shuffle also gives each card its length. Most last for less than a lease in some deals and for more in others.
func (c *campaign) shuffle(deck []card) []card {
	for i := range deck {
		deck[i].length = c.lengthOf(deck[i].kind)
	}
	c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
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
