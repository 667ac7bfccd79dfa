package beanstalk

// redeliveryDetector proves that jobs have never lost a lease, which otherwise takes a
// stats-job for each: a third of the server's work, and a second round trip.
//
// Suppose that we were the first to reserve job w, and that it was never delayed.
// A younger job of its tube that was ready at that moment came after w in the
// queue, and always had, so nobody had reserved it either. Since that moment, a
// job that was held can have become ready only through a closed connection, a
// timeout or a release, and the server counts all three. While those counts
// stand still, every younger job that we get is therefore clean.
type redeliveryDetector struct {
	counts returns
	steady bool              // the counts did not move during the last reserves
	oldest map[string]uint64 // by tube: such a job w
}

// returns counts the events that put held jobs back.
type returns struct{ closed, timeouts, releases int64 }

// observe takes the server's stats from just after some reserves.
func (r *redeliveryDetector) observe(server stats) {
	counts := returns{
		closed:   server.number("total-connections") - server.number("current-connections"),
		timeouts: server.number("job-timeouts"),
		releases: server.number("cmd-release"),
	}
	r.steady = r.oldest != nil && counts == r.counts
	if !r.steady {
		r.counts, r.oldest = counts, map[string]uint64{}
	}
}

// learn takes the stats of a job from those reserves.
func (r *redeliveryDetector) learn(j *job, s stats) {
	first := s.number("reserves") == 1 && s.number("delay")+s.number("releases")+s.number("kicks") == 0
	if r.steady && first && !r.clears(j) {
		r.oldest[j.tube] = j.id
	}
}

func (r *redeliveryDetector) clears(j *job) bool {
	oldest, ok := r.oldest[j.tube]
	return ok && j.id > oldest
}

// lostLeases counts the earlier reservations of a held job that nobody ended.
// The last one is known to be among them only if all are.
func lostLeases(s stats) (lost int, last bool) {
	ended := s.number("releases") + s.number("buries")
	lost = int(max(s.number("reserves")-1-ended, 0))
	return lost, lost > 0 && ended == 0
}
