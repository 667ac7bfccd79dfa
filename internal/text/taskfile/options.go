package taskfile

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

// Option is an option of a push. It has one name as a flag and as a key of a line.
type Option struct {
	Name  string
	Usage string // the word in backquotes stands for the value

	set func(o *Options, text string) error
}

// Known lists the options.
func Known() []Option {
	return []Option{
		{"delay", "run no sooner than `D` from now, such as 90s or 2h", parsed(parse.Duration, slmq.Delay)},
		{"at", "run no sooner than `TIME`, such as \"2027-01-31 15:04\"; local, unless it has a zone", parsed(localTime, slmq.At)},
		{"priority", "run before tasks with a priority below `N` (default 0)", parsed(integer, slmq.Priority)},
		{"profile", "label the task `P`, so that workers can choose what they take", verbatim(slmq.Profile)},
		{"attempts", "bury the task after `N` failed runs (default 10)", parsed(integer, slmq.Attempts)},
		{"retry-for", "in place of a number, retry the task until `D` after its first run", parsed(parse.Duration, slmq.RetryFor)},
		{"timeout", "stop a run after `D`", parsed(parse.Duration, slmq.Timeout)},
		{"backoff", "wait `D` after the first failure, and three times as long after each next (default 5s)", parsed(parse.Duration, slmq.Backoff)},
		{"unique", "push nothing while an unfinished task holds `KEY`, and print that task's id", (*Options).setUnique},
		{"unique-for", "hold the unique key for `D`, whatever becomes of the task", (*Options).setUniqueFor},
		{"debounce", "replace the task with `KEY` if it has not started, and start its delay again", (*Options).setDebounce},
		{"max-delay", "put a debounced task off for at most `D` from its first push", parsed(parse.Duration, slmq.MaxDelay)},
		{"key", "count the task under `K`, such as a tenant, for a fair queue or a limit with \"per: key\"", verbatim(slmq.Key)},
		{"group", "run the tasks of group `ID` one at a time, in the order of their pushes", verbatim(slmq.Group)},
		{"dedup", "on an SQS FIFO queue, drop repeats of `ID` for five minutes", verbatim(slmq.Dedup)},
	}
}

// Options gathers the options of one task.
type Options struct {
	list      []slmq.Option
	given     []string // the names of the options that were set
	unique    *string
	uniqueFor *time.Duration
}

// Set reads the value of an option.
func (o *Options) Set(option Option, text string) error {
	o.given = append(o.given, option.Name)
	return option.set(o, text)
}

// Add adds an option that needs no reading.
func (o *Options) Add(option slmq.Option) { o.list = append(o.list, option) }

// List returns the options, unless they contradict each other.
func (o *Options) List() ([]slmq.Option, error) {
	switch {
	case o.hasBoth("attempts", "retry-for"):
		return nil, errors.New(`give "attempts" or "retry-for", not both`)
	case o.hasBoth("delay", "at"):
		return nil, errors.New(`give "delay" or "at", not both`)
	case slices.Contains(o.given, "debounce") && !o.hasBoth("debounce", "delay") && !o.hasBoth("debounce", "at"):
		return nil, errors.New(`"debounce" takes a key, and needs the quiet time in "delay"`)
	case o.uniqueFor != nil && o.unique == nil:
		return nil, errors.New(`"unique-for" needs a key in "unique"`)
	case o.uniqueFor != nil:
		return append(o.list, slmq.UniqueFor(*o.unique, *o.uniqueFor)), nil
	case o.unique != nil:
		return append(o.list, slmq.Unique(*o.unique)), nil
	}
	return o.list, nil
}

func (o *Options) hasBoth(a, b string) bool {
	return slices.Contains(o.given, a) && slices.Contains(o.given, b)
}

func (o *Options) setUnique(key string) error {
	o.unique = &key
	return nil
}

// setDebounce puts its option first, so that it leaves the delay to the others.
func (o *Options) setDebounce(key string) error {
	o.list = slices.Insert(o.list, 0, slmq.Debounce(key, 0))
	return nil
}

func (o *Options) setUniqueFor(text string) error {
	period, err := parse.Duration(text)
	o.uniqueFor = &period
	return err
}

func parsed[T any](parse func(string) (T, error), option func(T) slmq.Option) func(*Options, string) error {
	return func(o *Options, text string) error {
		value, err := parse(text)
		if err == nil {
			o.Add(option(value))
		}
		return err
	}
}

func verbatim(option func(string) slmq.Option) func(*Options, string) error {
	return parsed(func(text string) (string, error) { return text, nil }, option)
}

func localTime(text string) (time.Time, error) { return parse.Time(text, time.Local) }

// integer also reads 5.0, as data frames export a column of numbers that has gaps.
func integer(text string) (int, error) { return parse.Integer(strings.TrimSuffix(text, ".0")) }
