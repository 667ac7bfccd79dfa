// Package presence keeps three things in a queue's store for people to look at: which workers
// are alive, how many runs ended in each minute, and how long each job's tasks waited and ran.
package presence

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// History is how far back the counts of runs go.
	History = 24 * time.Hour

	// maxWorkers is the most that one queue shows.
	maxWorkers = 10_000

	format = 1
)

// Runs counts runs that came to an end. A task that is handed back is in neither count.
type Runs struct {
	Succeeded int64 `json:"succeeded,omitempty"`
	Failed    int64 `json:"failed,omitempty"` // whether or not attempts were left
}

// Plus returns the sum of two counts.
func (r Runs) Plus(other Runs) Runs {
	return Runs{r.Succeeded + other.Succeeded, r.Failed + other.Failed}
}

func (r Runs) minus(other Runs) Runs {
	return Runs{r.Succeeded - other.Succeeded, r.Failed - other.Failed}
}

func (r Runs) total() int64 { return r.Succeeded + r.Failed }

// Worker is what a live worker last said of its work on one queue.
type Worker struct {
	ID          string    `json:"id"`
	Host        string    `json:"host"`
	PID         int       `json:"pid"`
	Started     time.Time `json:"started"`
	Seen        time.Time `json:"seen"`
	Concurrency int       `json:"concurrency"`
	Profiles    []string  `json:"profiles,omitempty"` // none means all
	Running     int64     `json:"running"`
	Runs                  // since it started
}

// Silent tells whether the worker has missed two of its reports. It was killed, hangs, or cannot reach the store.
func (w Worker) Silent() bool { return time.Since(w.Seen) > 2*interval+2*time.Second }

// Minute holds the runs that ended in one minute.
type Minute struct {
	Start time.Time
	Runs
}

// hour is the record of an hour's runs, by minute.
type hour [60]Runs

// part names both the partition of a queue's records and the index of its workers.
func part(queue string) string { return "presence:" + queue }

func hourName(t time.Time) string { return "hour:" + strconv.FormatInt(t.Unix()/3600, 10) }

func minuteOf(t time.Time) int { return t.UTC().Minute() }

// Workers returns the live workers of a queue, the longest-lived first.
func Workers(ctx context.Context, store adapters.Store, queue string) ([]Worker, error) {
	records, err := store.Due(ctx, part(queue), lifetime, maxWorkers)
	if err != nil {
		return nil, err
	}
	workers := make([]Worker, len(records))
	for i, record := range records {
		if err := decode(record.Value, &workers[i]); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(workers, func(a, b Worker) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return workers, nil
}

// Minutes returns the last n minutes on the store's clock, the current one last.
func Minutes(ctx context.Context, store adapters.Store, queue string, n int) ([]Minute, error) {
	now, err := readClock(ctx, store, queue)
	if err != nil {
		return nil, err
	}
	first := now.Truncate(time.Minute).Add(-time.Duration(n-1) * time.Minute)
	records, _, err := store.Get(ctx, hourKeys(queue, first, now))
	if err != nil {
		return nil, err
	}
	return decodeMinutes(records, first, n)
}

func readClock(ctx context.Context, store adapters.Store, queue string) (time.Time, error) {
	_, now, err := store.Get(ctx, []adapters.Key{{Part: part(queue), Name: "clock"}})
	return now, err
}

func hourKeys(queue string, from, to time.Time) (keys []adapters.Key) {
	for t := from.Truncate(time.Hour); !t.After(to); t = t.Add(time.Hour) {
		keys = append(keys, adapters.Key{Part: part(queue), Name: hourName(t)})
	}
	return keys
}

// decodeMinutes returns n minutes from the records of the hours that they are in.
func decodeMinutes(records []adapters.Record, first time.Time, n int) ([]Minute, error) {
	hours := make([]hour, len(records))
	for i, record := range records {
		if err := decode(record.Value, &hours[i]); err != nil {
			return nil, err
		}
	}
	minutes := make([]Minute, n)
	for i := range minutes {
		at := minuteOf(first) + i
		minutes[i] = Minute{first.Add(time.Duration(i) * time.Minute), hours[at/60][at%60]}
	}
	return minutes, nil
}

func encode[T Worker | hour](value T) []byte {
	data, _ := json.Marshal(value) // both types always encode
	return append([]byte{format}, data...)
}

// decode leaves the value as it is if the record is absent.
func decode[T Worker | hour](data []byte, value *T) error {
	if len(data) == 0 {
		return nil
	}
	if err := checkFormat(data); err != nil {
		return err
	}
	return json.Unmarshal(data[1:], value)
}

func checkFormat(record []byte) error {
	if record[0] != format {
		return fmt.Errorf("a record of workers has format %d, and this program reads %d; upgrade it", record[0], format)
	}
	return nil
}
