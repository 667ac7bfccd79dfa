// Package parse reads values as people type them, and suggests the name that
// someone probably meant.
package parse

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
)

var durationPart = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+)\s*([a-zµ]+)[\s,]*`)

// Duration reads a length of time, such as "90s", "1h30m", "2 days" or "10 Min".
// A number with no unit is ambiguous, unless it is 0.
func Duration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	var total time.Duration
	for first := true; first || rest != ""; first = false {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || unit(part[2]) == 0 {
			return 0, fmt.Errorf("%.40q is not a duration: write a number and a unit, such as 500ms, 30s, 10m, 2h or 7d", text)
		}
		number, _ := strconv.ParseFloat(part[1], 64) // the pattern admits only numbers
		length := math.Round(number * float64(unit(part[2])))
		if float64(total)+length >= math.MaxInt64 {
			return 0, fmt.Errorf("the duration %.40q is too long", text)
		}
		total, rest = total+time.Duration(length), rest[len(part[0]):]
	}
	return total, nil
}

func unit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// Size reads a number of bytes, such as "512MiB" or "1.5 GB".
func Size(text string) (uint64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	// The library drops commas, which would make 1,5GB ten times too large.
	if err != nil || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%.40q is not a size: write a number and a unit, such as 512MiB or 1.5GB", text)
	}
	return size, nil
}

var grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([_ ]\d{3})+$|^[-+]?[1-9]\d{0,2}(,\d{3})+$`)

// Integer reads a whole number in decimal. Its thousands may be set apart by
// commas, underscores or spaces.
func Integer(text string) (int, error) {
	digits := strings.TrimSpace(text)
	if grouped.MatchString(digits) {
		digits = strings.NewReplacer(",", "", "_", "", " ", "").Replace(digits)
	}
	n, err := strconv.Atoi(digits)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("the number %.40q is too large", text)
	} else if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", text)
	}
	return n, nil
}

// Bool reads true, yes, on or 1, and their opposites, in any letter case.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

// Rate reads a count for a period, such as "100/m", "5/10s" or "20 per hour".
func Rate(text string) (count int, period time.Duration, err error) {
	number, per, _ := strings.Cut(strings.Replace(strings.ToLower(text), " per ", "/", 1), "/")
	if period = unit(strings.TrimSpace(per)); period == 0 {
		period, _ = Duration(per)
	}
	if count, _ = Integer(number); count < 1 || period <= 0 {
		return 0, 0, fmt.Errorf("%.40q is not a rate: write a count and a period, such as 100/m or 5/10s", text)
	}
	return count, period, nil
}

// Key returns what two spellings of a key have in common: max-runs, MAX_RUNS
// and maxRuns are the same key.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// Unknown returns the error for a name that is not among the known ones. It
// suggests the nearest, or else lists them.
func Unknown(what, name string, known []string) error {
	known = slices.Sorted(slices.Values(known))
	if len(known) == 0 {
		return fmt.Errorf("unknown %s %.200q; there are none", what, name)
	}
	typed := Key(name[:min(len(name), 200)])
	distance := func(candidate string) int { return levenshtein.ComputeDistance(typed, Key(candidate)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(nearest)/3) || len(known) > 25 {
		return fmt.Errorf("unknown %s %.200q; did you mean %q?", what, name, nearest)
	}
	return fmt.Errorf("unknown %s %.200q; the choices are %s", what, name, strings.Join(known, ", "))
}

// NearMiss returns the known name that a name misses by one slip: a letter
// added, dropped or changed, two letters swapped, or other case or separators.
func NearMiss(name string, known []string) (meant string, found bool) {
	if slices.Contains(known, name) {
		return "", false
	}
	letters := func(key string) []rune { return slices.Sorted(slices.Values([]rune(key))) }
	typed, least := Key(name), 3
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		distance := levenshtein.ComputeDistance(typed, Key(candidate))
		if distance < least && (distance < 2 || slices.Equal(letters(typed), letters(Key(candidate)))) {
			meant, found, least = candidate, true, distance
		}
	}
	return meant, found
}
