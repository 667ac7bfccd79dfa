package php

import (
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a small container has no zone files
)

// abbreviations has a line for each zone abbreviation that PHP knows, with the
// seconds east of UTC that PHP takes it for.
//
//go:embed abbreviations.txt
var abbreviations string

// How a date names its zone.
const (
	byOffset       int64 = 1
	byAbbreviation int64 = 2
	byName         int64 = 3
)

// isDate tells whether it has the properties of a DateTime, as subclasses do.
func (a *array) isDate() bool {
	return a.get("date") != nil && a.get("timezone_type") != nil && a.get("timezone") != nil
}

func (a *array) time() (time.Time, error) {
	zoneType, _ := a.get("timezone_type").(int64)
	zoneText, _ := a.get("timezone").(string)
	zone, err := location(zoneType, zoneText)
	if err != nil {
		return time.Time{}, fmt.Errorf("unknown time zone %.40q", zoneText)
	}
	// The year may be negative, as it is for MySQL's zero date.
	text, _ := a.get("date").(string)
	var year, month, day, hour, minute int
	var seconds string
	_, err = fmt.Sscanf(text, "%d-%d-%d %d:%d:%s", &year, &month, &day, &hour, &minute, &seconds)
	rest, restErr := time.Parse("01-02 15:04:05", fmt.Sprintf("%02d-%02d %02d:%02d:%s", month, day, hour, minute, seconds))
	if err != nil || restErr != nil {
		return time.Time{}, fmt.Errorf("malformed date %.40q", text)
	}
	return time.Date(year, rest.Month(), day, hour, minute, rest.Second(), rest.Nanosecond(), zone), nil
}

func location(zoneType int64, text string) (*time.Location, error) {
	switch zoneType {
	case byOffset:
		const layout = "-07:00:00" // PHP adds seconds only if there are any
		t, err := time.Parse(layout[:min(max(len(text), len("-07:00")), len(layout))], text)
		_, offset := t.Zone()
		return time.FixedZone(text, offset), err
	case byAbbreviation:
		for line := range strings.Lines(abbreviations) {
			if seconds, ok := strings.CutPrefix(line, strings.ToUpper(text)+" "); ok {
				offset, err := strconv.Atoi(strings.TrimSpace(seconds))
				return time.FixedZone(text, offset), err
			}
		}
	case byName:
		if text != "" && text != "Local" {
			return time.LoadLocation(text)
		}
	}
	return nil, errors.ErrUnsupported
}

// newDate names the zone by its offset. A name would leave the last hour of
// summer time ambiguous, and one that PHP does not know would stop its worker.
func newDate(t time.Time) (*array, error) {
	zoneType, zone := byOffset, t.Format("-07:00")
	if _, offset := t.Zone(); offset == 0 || offset%60 != 0 {
		t, zoneType, zone = t.UTC(), byName, "UTC"
	}
	if t.Year() < -9999 || t.Year() > 9999 {
		return nil, fmt.Errorf("the year %d has too many digits for PHP", t.Year())
	}
	return &array{class: "DateTimeImmutable", entries: []entry{
		{"date", t.Format("2006-01-02 15:04:05.000000")}, {"timezone_type", zoneType}, {"timezone", zone},
	}}, nil
}
