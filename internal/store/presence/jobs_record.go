package presence

import (
	"encoding/binary"
	"errors"
	"math"
)

// A record of jobs is binary, since every worker of a queue rewrites it, and the longer that takes the more they
// conflict. After the format's byte, each job has its name's length and bytes, its successes and its failures, and two
// histograms. A histogram has its first bucket, its number of buckets, and their counts. Each number is a varint.

func encodeJobs(jobs Jobs) []byte {
	data := []byte{format}
	put := func(numbers ...int64) {
		for _, n := range numbers {
			data = binary.AppendUvarint(data, uint64(n))
		}
	}
	for name, job := range jobs {
		put(int64(len(name)))
		data = append(data, name...)
		put(job.Succeeded, job.Failed)
		for _, h := range []Histogram{job.RunTime, job.WaitTime} {
			put(int64(h.First), int64(len(h.Counts)))
			put(h.Counts...)
		}
	}
	return data
}

// decodeJobs finds no jobs in a record that is absent.
func decodeJobs(data []byte) (Jobs, error) {
	jobs := Jobs{}
	if len(data) == 0 {
		return jobs, nil
	}
	if err := checkFormat(data); err != nil {
		return nil, err
	}
	r := recordReader{rest: data[1:]}
	for len(r.rest) > 0 {
		job := jobs.at(r.name())
		job.Runs = Runs{Succeeded: r.number(math.MaxInt64), Failed: r.number(math.MaxInt64)}
		job.RunTime, job.WaitTime = r.histogram(), r.histogram()
	}
	if r.damaged {
		return nil, errors.New("a record of jobs' runs is damaged")
	}
	return jobs, nil
}

// recordReader reads zeros after the first damage.
type recordReader struct {
	rest    []byte
	damaged bool
}

func (r *recordReader) number(most int64) int64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(most) {
		r.rest, r.damaged = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

func (r *recordReader) name() string {
	// A name that is cut short leaves no numbers to read.
	length := int(r.number(math.MaxInt32))
	length = min(length, len(r.rest))
	name := string(r.rest[:length])
	r.rest = r.rest[length:]
	return name
}

func (r *recordReader) histogram() Histogram {
	first := r.number(buckets)
	h := Histogram{First: int(first), Counts: make([]int64, r.number(buckets-first))}
	for i := range h.Counts {
		h.Counts[i] = r.number(math.MaxInt64)
	}
	return h
}
