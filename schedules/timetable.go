package schedules

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// timetable gives the first tick after a time, or the zero time if there is none.
type timetable func(after time.Time) time.Time

const shortestInterval = 100 * time.Millisecond

func (s Schedule) timetable() (timetable, error) {
	switch {
	case (s.Cron == "") == (s.Every == 0):
		return nil, errors.New(`it needs either "cron" or "every"`)
	case s.Cron != "":
		return cronTimetable(strings.TrimSpace(s.Cron), s.Zone)
	case s.Zone != "":
		return nil, errors.New(`an interval has no zone; use "cron" for a time of day`)
	}
	return interval(s.Every)
}

// interval ticks at the multiples of d since 1970, on which all workers agree.
func interval(d time.Duration) (timetable, error) {
	if d < shortestInterval {
		return nil, fmt.Errorf("the interval %v is shorter than %v", d, shortestInterval)
	}
	return func(after time.Time) time.Time {
		return time.Unix(0, after.UnixNano()/int64(d)*int64(d)).Add(d).UTC()
	}, nil
}

func cronTimetable(expression, zoneName string) (timetable, error) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("unknown zone %q; write a name such as Europe/Amsterdam or UTC", zoneName)
	}
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New(`put the time zone in "zone", not in the expression`)
	}
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	parsed, err := parser.Parse(sundayAsZero(strings.ToLower(expression)))
	if err != nil {
		return nil, fmt.Errorf("cron %q: %w", expression, err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New(`write an interval under "every"`)
	}

	// What runs every hour follows real time, through a repeated hour too. What
	// names its hours follows the clock on the wall.
	const everyHour = 1<<24 - 1
	next := func(after time.Time) time.Time { return spec.Next(after.In(zone)) }
	if spec.Hour&everyHour != everyHour {
		next = wallClock(spec, zone)
	}
	// The library looks five years ahead, and 29 February can be further off.
	if next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, fmt.Errorf("cron %q names a date that never comes", expression)
	}
	return next, nil
}

// sundayAsZero lets 7 stand for Sunday, as it does in a crontab.
func sundayAsZero(expression string) string {
	fields := strings.Fields(expression)
	if len(fields) < 5 {
		return expression
	}
	days := strings.Split(fields[len(fields)-1], ",")
	for i, day := range days {
		if from, ok := strings.CutSuffix(day, "-7"); ok {
			days[i] = from + "-6,0"
		} else if day == "7" {
			days[i] = "0"
		}
	}
	return strings.Join(append(fields[:len(fields)-1], strings.Join(days, ",")), " ")
}

// wallClock ticks once for each reading of the wall clock that the expression
// names: the first time that the clock shows it, or when the clock jumps over it.
func wallClock(spec *cron.SpecSchedule, zone *time.Location) timetable {
	return func(after time.Time) time.Time {
		reading := after.UTC().Add(offset(after, zone))
		for {
			if reading = spec.Next(reading); reading.IsZero() {
				return reading
			}
			if tick := firstShown(reading, zone); tick.After(after) {
				return tick
			}
		}
	}
}

// firstShown takes a reading of the wall clock as if it were UTC.
func firstShown(reading time.Time, zone *time.Location) time.Time {
	before, after := offset(reading.AddDate(0, 0, -1), zone), offset(reading.AddDate(0, 0, 1), zone)
	for _, guess := range []time.Duration{before, after} {
		if instant := reading.Add(-guess); offset(instant, zone) == guess {
			return instant.In(zone)
		}
	}
	jump, _ := reading.Add(-before).In(zone).ZoneBounds()
	return jump
}

func offset(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// latest returns the last tick up to now, given one that is due. It looks back
// in growing steps, so that a long downtime takes no longer than a short one.
func (next timetable) latest(due, now time.Time) time.Time {
	for back := time.Second; now.Add(-back).After(due); back *= 2 {
		if tick := next(now.Add(-back)); !tick.IsZero() && !tick.After(now) {
			due = tick
			break
		}
	}
	for tick := next(due); !tick.IsZero() && !tick.After(now); tick = next(due) {
		due = tick
	}
	return due
}
