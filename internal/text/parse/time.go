package parse

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	unixTime    = regexp.MustCompile(`^@?(\d{10})(\d{3})?$`)
	compactTime = regexp.MustCompile(`(?i)^(\d{8})T(\d\d)(\d\d)(\d\d)`)
	clockPart   = regexp.MustCompile(`(?i)(?:^|\s|\dT)(\d{1,2}):(\d{2,})(?::(\d{2,})([.,]\d+)?)?(?:\s*([ap])\.?m\b\.?)?\s*((?:utc|gmt)?[-+]\d\d?(?::?\d\d)?\b|[a-z][\w/+-]*)?`)
	offsetZone  = regexp.MustCompile(`(?i)^(?:utc|gmt)?([-+])(\d\d??):?(\d\d)?$`)
	dateFiller  = regexp.MustCompile(`(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(\d)(?:st|nd|rd|th)\b|\b(?:at|of)\b|[-/.,]`)

	errNoTime = errors.New("is not a time")
)

// Time reads a date, with a time of day and a zone if it has them, or a Unix
// time. With no zone, it is in the given one. What has two readings, such as
// 01/02/2027, is refused.
func Time(text string, zone *time.Location) (time.Time, error) {
	t, err := readTime(strings.TrimSpace(text), zone)
	if err != nil {
		return t, fmt.Errorf("%.60q %w: write it like 2027-01-31 15:04, or 2027-01-31T15:04:05+01:00", text, err)
	}
	return t, nil
}

func readTime(text string, zone *time.Location) (time.Time, error) {
	if len(text) > 100 {
		return time.Time{}, errNoTime
	}
	if part := unixTime.FindStringSubmatch(text); part != nil {
		seconds, _ := strconv.ParseInt(part[1], 10, 64) // the pattern admits only numbers
		return time.Unix(seconds, int64(number(part[2]))*1e6), nil
	}
	text = compactTime.ReplaceAllString(text, "$1 $2:$3:$4")

	var clock time.Duration
	if at := clockPart.FindStringSubmatchIndex(text); at != nil {
		part := clockPart.FindStringSubmatch(text)
		var err error
		if clock, err = readClock(part[1], part[2], part[3], part[4], part[5]); err != nil {
			return time.Time{}, err
		}
		if zone, err = readZone(part[6], zone); err != nil {
			return time.Time{}, err
		}
		text = strings.TrimRight(text[:at[2]], "Tt") + " " + text[at[1]:]
	}
	date, err := readDate(text)
	if err != nil {
		return time.Time{}, err
	}
	return inZone(date.Add(clock), zone)
}

// number reads digits that a pattern has matched, or nothing as zero.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func readClock(hours, minutes, seconds, fraction, half string) (time.Duration, error) {
	h, m, s := number(hours), number(minutes), number(seconds)
	if h > 23 || m > 59 || s > 59 || half != "" && (h < 1 || h > 12) {
		return 0, errors.New("has an impossible time of day")
	}
	if half != "" {
		h %= 12
	}
	if strings.EqualFold(half, "p") {
		h += 12
	}
	nanoseconds := number((strings.TrimLeft(fraction, ".,") + "000000000")[:9])
	return time.Duration(h*3600+m*60+s)*time.Second + time.Duration(nanoseconds), nil
}

func readZone(name string, otherwise *time.Location) (*time.Location, error) {
	switch strings.ToUpper(name) {
	case "":
		return otherwise, nil
	case "Z", "UTC", "GMT":
		return time.UTC, nil
	}
	if part := offsetZone.FindStringSubmatch(name); part != nil && number(part[2]) <= 14 && number(part[3]) <= 59 {
		return time.FixedZone("", number(part[1]+"1")*(number(part[2])*3600+number(part[3])*60)), nil
	}
	// Abbreviations are left out, because CST or IST is several zones.
	if zone, err := time.LoadLocation(name); err == nil && strings.Contains(name, "/") {
		return zone, nil
	}
	return nil, fmt.Errorf("has the unknown or ambiguous zone %q", name)
}

// readDate returns the date's midnight in UTC.
func readDate(text string) (time.Time, error) {
	text = strings.Join(strings.Fields(dateFiller.ReplaceAllString(text, "$1 ")), " ")
	if text == "" {
		return time.Time{}, errors.New("has no date")
	}
	var readings []time.Time
	for _, layout := range []string{"2006 1 2", "20060102", "2 1 2006", "1 2 2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2"} {
		if date, err := time.Parse(layout, text); err == nil {
			readings = append(readings, date)
		}
	}
	switch {
	case len(readings) == 0:
		return time.Time{}, errNoTime
	case !readings[0].Equal(readings[len(readings)-1]):
		return time.Time{}, fmt.Errorf("is ambiguous, as it may be %s or %s", readings[0].Format("2 January"), readings[1].Format("2 January"))
	}
	return readings[0], nil
}

// inZone returns the one moment at which the zone's clocks show what wall does in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var found time.Time
	for _, side := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(side).In(zone).Zone()
		moment := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, then := moment.Zone(); then != offset {
			continue
		}
		if !found.IsZero() && !found.Equal(moment) {
			return time.Time{}, errors.New("is ambiguous, as it comes twice when the clocks go back")
		}
		found = moment
	}
	if found.IsZero() {
		return found, errors.New("is skipped when the clocks go forward")
	}
	return found, nil
}
