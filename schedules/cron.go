package schedules

import (
	"math/bits"
	"time"
)

// set holds small numbers, a bit for each.
type set uint64

func (s set) has(n int) bool { return s&(1<<n) != 0 }
func (s *set) add(n int)     { *s |= 1 << n }

// gap returns how far it is from n to the next member, or else to the end.
func (s set) gap(n, end int) time.Duration {
	return time.Duration(min(bits.TrailingZeros64(uint64(s>>n)), end-n))
}

// cron is a parsed expression. It knows of no zone: it deals in readings of a wall
// clock, which it takes and gives as if they were times in UTC.
type cron struct {
	seconds, minutes, hours, days, months, weekdays set

	lastDay     bool   // L
	nthWeekdays [7]set // for MON#2, the set of Monday has 2

	// bothDays means that a date must match the day of the month and the day of the
	// week. As in a crontab, it is so if either field starts with *; else one will do.
	bothDays bool
}

func (c *cron) everyHour() bool { return c.hours == 1<<24-1 }

// searchSpan covers the rarest date, 29 February on a given day of the week, which
// can be 40 years off.
const searchSpan = 41 * 365 * 24 * time.Hour

// next returns the first matching reading after the given one, or the zero time.
func (c *cron) next(after time.Time) time.Time {
	t := after.Truncate(time.Second).Add(time.Second)
	for limit := t.Add(searchSpan); t.Before(limit); {
		hour, minute, second := t.Clock()
		switch {
		case !c.matchesDate(t):
			t = t.Truncate(24 * time.Hour).Add(24 * time.Hour)
		case !c.hours.has(hour):
			t = t.Truncate(time.Hour).Add(c.hours.gap(hour, 24) * time.Hour)
		case !c.minutes.has(minute):
			t = t.Truncate(time.Minute).Add(c.minutes.gap(minute, 60) * time.Minute)
		case !c.seconds.has(second):
			t = t.Add(c.seconds.gap(second, 60) * time.Second)
		default:
			return t
		}
	}
	return time.Time{}
}

func (c *cron) matchesDate(t time.Time) bool {
	_, month, day := t.Date()
	if !c.months.has(int(month)) {
		return false
	}
	weekday, nth := int(t.Weekday()), (day-1)/7+1
	byDay := c.days.has(day) || c.lastDay && t.AddDate(0, 0, 1).Month() != month
	byWeekday := c.weekdays.has(weekday) || c.nthWeekdays[weekday].has(nth)
	if c.bothDays {
		return byDay && byWeekday
	}
	return byDay || byWeekday
}
