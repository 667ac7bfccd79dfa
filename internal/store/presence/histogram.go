package presence

import (
	"math"
	"time"
)

const (
	// growth is the ratio between the bounds of a bucket. It keeps every duration in a bucket within
	// (growth-1)/(growth+1), or 4.8%, of the one that stands for it. It is part of the stored format.
	growth = 1.1

	// buckets is how many it takes to reach the longest duration.
	buckets = 460
)

var logGrowth = math.Log(growth)

// Histogram counts durations in buckets that grow exponentially, as a DDSketch does. So its size is bounded,
// its error is relative, and a merge adds no error. Bucket i has the nanoseconds above growth^(i-1), up to growth^i.
type Histogram struct {
	First  int // the bucket of Counts[0]
	Counts []int64
}

func (h *Histogram) add(d time.Duration) {
	bucket := int(math.Ceil(math.Log(float64(max(d, 1))) / logGrowth))
	h.cover(bucket, bucket+1)
	h.Counts[bucket-h.First]++
}

func (h *Histogram) merge(other Histogram) {
	if len(other.Counts) == 0 {
		return
	}
	h.cover(other.First, other.end())
	for i, count := range other.Counts {
		h.Counts[other.First-h.First+i] += count
	}
}

// end returns the bucket after the last.
func (h Histogram) end() int { return h.First + len(h.Counts) }

// cover makes room for the buckets from first to just before end.
func (h *Histogram) cover(first, end int) {
	if len(h.Counts) == 0 {
		h.First = first
	}
	if first >= h.First && end <= h.end() {
		return
	}
	first, end = min(first, h.First), max(end, h.end())
	counts := make([]int64, end-first)
	copy(counts[h.First-first:], h.Counts)
	h.First, h.Counts = first, counts
}

// Count returns how many durations it has.
func (h Histogram) Count() (total int64) {
	for _, count := range h.Counts {
		total += count
	}
	return total
}

// Percentile returns, to within 5%, the shortest of the durations that at least p percent
// of them do not exceed. It is zero if there are none.
func (h Histogram) Percentile(p int64) time.Duration {
	rank := (h.Count()*p + 99) / 100
	for i, count := range h.Counts {
		rank -= count
		if rank <= 0 {
			nanoseconds := 2 * math.Pow(growth, float64(h.First+i)) / (growth + 1)
			return time.Duration(math.Round(min(nanoseconds, 0.99*math.MaxInt64)))
		}
	}
	return 0
}
