package schedules

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"
)

// timetable gives the first tick after a time, or the zero time if there is none.
type timetable func(after time.Time) time.Time

const (
	shortestInterval = 100 * time.Millisecond
	longestInterval  = 100 * 365 * 24 * time.Hour
	maxCron          = 1000 // bytes, of an expression and its zone
)

func (s Schedule) timetable() (timetable, error) {
	switch {
	case (s.Cron == "") == (s.Every == 0):
		return nil, &FieldError{"Cron", errors.New(`it needs either "cron" or "every"`)}
	case len(s.Cron)+len(s.Zone) > maxCron:
		return nil, &FieldError{"Cron", fmt.Errorf("its cron expression and its zone are over the limit of %d bytes", maxCron)}
	case s.Cron != "":
		return cronTimetable(s.Cron, s.Zone)
	case s.Zone != "":
		return nil, &FieldError{"Zone", errors.New(`an interval has no zone; use "cron" for a time of day`)}
	}
	return interval(s.Every)
}

// interval ticks at the multiples of d since 1970, on which all workers agree.
func interval(d time.Duration) (timetable, error) {
	if d < shortestInterval {
		return nil, &FieldError{"Every", fmt.Errorf("the interval %v is shorter than %v", d, shortestInterval)}
	}
	if d > longestInterval {
		return nil, &FieldError{"Every", fmt.Errorf("the interval %v is longer than 100 years", d)}
	}
	return func(after time.Time) time.Time {
		return time.Unix(0, after.UnixNano()/int64(d)*int64(d)).Add(d).UTC()
	}, nil
}

func cronTimetable(expression, zoneName string) (timetable, error) {
	spec, ownZone, err := parseCron(expression)
	if err != nil {
		return nil, &FieldError{"Cron", fmt.Errorf("cron %q: %w", expression, err)}
	}
	if spec.next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, &FieldError{"Cron", fmt.Errorf("cron %q names a date that never comes", expression)}
	}

	zone, err := loadZone(cmp.Or(ownZone, zoneName))
	known := err == nil && zone != time.Local
	switch {
	case !known && ownZone != "":
		return nil, &FieldError{"Cron", fmt.Errorf("cron %q: %q is neither a day of the week nor a zone such as Europe/Amsterdam",
			expression, ownZone)}
	case !known:
		return nil, &FieldError{"Zone", fmt.Errorf("unknown zone %q; write a name such as Europe/Amsterdam or UTC", zoneName)}
	case ownZone != "" && zoneName != "" && ownZone != zoneName:
		return nil, &FieldError{"Zone", fmt.Errorf("it has two zones, %s and %s; keep one", ownZone, zoneName)}
	case spec.everyHour():
		return realTime(spec, zone), nil
	}
	return wallClock(spec, zone), nil
}

// zones has each zone that was loaded, by name, since loading one reads a file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// realTime ticks whenever the wall clock shows a reading that the expression names:
// twice in an hour that is repeated, and never in one that is skipped.
func realTime(spec *cron, zone *time.Location) timetable {
	return func(after time.Time) time.Time {
		// Each round searches a period in which the zone's offset stays the same.
		for from := after.Add(time.Nanosecond); ; {
			shift, end := offset(from, zone), periodEnd(from, zone)
			reading := spec.next(from.UTC().Add(shift - time.Nanosecond))
			if reading.IsZero() {
				return reading
			}
			tick := reading.Add(-shift)
			if end.IsZero() || tick.Before(end) {
				return tick.In(zone)
			}
			from = end
		}
	}
}

// periodEnd returns a time after t before which the zone's offset does not change,
// or the zero time if it never does.
func periodEnd(t time.Time, zone *time.Location) time.Time {
	_, end := t.In(zone).ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// Beyond a zone's table, ZoneBounds takes a leap year to have 365 days.
		return end.Add(24 * time.Hour)
	}
	return end
}

// wallClock ticks once for each reading of the wall clock that the expression
// names: the first time that the clock shows it, or when the clock jumps over it.
func wallClock(spec *cron, zone *time.Location) timetable {
	return func(after time.Time) time.Time {
		reading := after.UTC().Add(offset(after, zone))
		for {
			reading = spec.next(reading)
			if reading.IsZero() {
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
