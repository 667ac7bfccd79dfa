package limits

import "github.com/slmq/go-slmq/adapters"

// Held counts, by scope, some tasks that a worker has claimed and means to start together.
type Held map[string]int

func scopesOf(l *adapters.Limits, m *adapters.Message) [2]scope {
	return [...]scope{scopeOf(l.Queue, m.Key), scopeOf(l.Jobs[m.Job], m.Key)}
}

// FitsRate tells whether one more task may start at the same moment as these.
func (h Held) FitsRate(l *adapters.Limits, m *adapters.Message) bool {
	if !l.Cover(m.Job) {
		return true
	}
	for _, s := range scopesOf(l, m) {
		if s.Starts > 0 && h[s.name] >= s.Starts {
			return false
		}
	}
	return true
}

// Add counts a task, and tells whether these are now all that one of its limits lets run at once.
func (h Held) Add(l *adapters.Limits, m *adapters.Message) (atLimit bool) {
	if !l.Cover(m.Job) {
		return false
	}
	for _, s := range scopesOf(l, m) {
		h[s.name]++
		atLimit = atLimit || s.Running > 0 && h[s.name] >= s.Running
	}
	return atLimit
}
