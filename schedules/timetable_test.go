package schedules

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func ticks(t *testing.T, s Schedule, from time.Time, span time.Duration) (all []time.Time) {
	t.Helper()
	next, err := s.timetable()
	if err != nil {
		t.Fatal(err)
	}
	for tick := next(from); tick.Before(from.Add(span)); tick = next(tick) {
		all = append(all, tick)
	}
	return all
}

func TestDaylightSavingLeavesNoGapAndNoDouble(t *testing.T) {
	for zone, changes := range map[string][]string{
		"Europe/Amsterdam":    {"2027-03-28", "2027-10-31"},
		"America/New_York":    {"2027-03-14", "2027-11-07"},
		"Australia/Lord_Howe": {"2027-04-04", "2027-10-03"},
		"America/Santiago":    {"2027-04-04", "2027-09-05"},
	} {
		location, _ := time.LoadLocation(zone)
		for _, change := range changes {
			day, _ := time.Parse(time.DateOnly, change)
			from := time.Date(day.Year(), day.Month(), day.Day()-2, 12, 0, 1, 0, location)
			if minutes := ticks(t, Schedule{Cron: "* * * * *", Zone: zone}, from, 72*time.Hour); len(minutes) != 72*60 {
				t.Errorf("%s on %s: %d ticks in 72 hours", zone, change, len(minutes))
			}
			for _, cron := range []string{"30 1 * * *", "30 2 * * *", "15 2 * * *", "0 0 * * *"} {
				daily := ticks(t, Schedule{Cron: cron, Zone: zone}, from, 72*time.Hour)
				if len(daily) != 3 || daily[1].Day() != day.Day() || daily[0].Format("15:04") != daily[2].Format("15:04") {
					t.Errorf("%q in %s: %v", cron, zone, daily)
				}
			}
		}
	}
}

func TestTicksInASpan(t *testing.T) {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	for _, c := range []struct {
		cron, zone, from string
		span             time.Duration
		want             int
	}{
		{"0 * * * 0", "Asia/Beirut", "2027-03-26", 4 * day, 23}, // a Sunday without a midnight
		{"0 7 */100,1-7 * MON", "", "2027-01-01", year, 12},
		{"0 7 1-7 * */7", "", "2027-01-01", year, 12},
		{"0 0 */2 * 1", "", "2027-01-01", 31 * day, 2},
		{"0 12 1-31/2 * 1", "", "2027-01-01", 31 * day, 18},
		{"*/60 * * * *", "", "2027-01-01", day + 1, 24},
		{"0 12 * * MON-SUN", "", "2027-01-01", 7 * day, 7},
		{"0 12 * * sat-sun", "", "2027-01-01", 7 * day, 2},
		{"0 12 * * sun-sun", "", "2027-01-01", 7 * day, 1},
		{"0 12 * * 1-7/2", "", "2027-01-01", 7 * day, 4},
		{"0 12 * * 1/2", "", "2027-01-01", 7 * day, 3},
		{"5/20 12 * * *", "", "2027-01-01", day, 3},
		{"0 12 29 2 *", "", "2096-03-01", 9 * year, 1}, // 2100 is no leap year
	} {
		from, _ := time.Parse(time.DateOnly, c.from)
		if got := ticks(t, Schedule{Cron: c.cron, Zone: c.zone}, from, c.span); len(got) != c.want {
			t.Errorf("%q: got %d ticks, want %d", c.cron, len(got), c.want)
		}
	}
}

func TestSpellings(t *testing.T) {
	saturday := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for cron, want := range map[string]string{
		"0 3 * * 7":                    "Sun 3 Jan 03:00:00 UTC",
		"0 3 * * 5-7":                  "Sun 3 Jan 03:00:00 UTC",
		" 0 3 * * MON ":                "Mon 4 Jan 03:00:00 UTC",
		"@Daily":                       "Sun 3 Jan 00:00:00 UTC",
		"@weekly":                      "Sun 3 Jan 00:00:00 UTC",
		"@monthly":                     "Mon 1 Feb 00:00:00 UTC",
		"*/10 * * * * *":               "Sat 2 Jan 12:00:10 UTC",
		"30 0 3 ? * tue":               "Tue 5 Jan 03:00:30 UTC",
		"0 0 3 * * WED/2":              "Wed 6 Jan 03:00:00 UTC",
		"0 3 L feb *":                  "Sun 28 Feb 03:00:00 UTC",
		"0 3 * * MON#1":                "Mon 4 Jan 03:00:00 UTC",
		"0 3 * * fri#5":                "Fri 29 Jan 03:00:00 UTC",
		"0 9 * * * America/New_York":   "Sat 2 Jan 09:00:00 EST",
		"5 0 9 * * * America/New_York": "Sat 2 Jan 09:00:05 EST",
		"@daily Europe/Amsterdam":      "Sun 3 Jan 00:00:00 CET",
		"0 3 * * * UTC":                "Sun 3 Jan 03:00:00 UTC",
	} {
		next, err := Schedule{Cron: cron}.timetable()
		if err != nil {
			t.Errorf("%q: %v", cron, err)
		} else if got := next(saturday).Format("Mon 2 Jan 15:04:05 MST"); got != want {
			t.Errorf("%q: got %s, want %s", cron, got, want)
		}
	}
}

func TestBadSchedulesAreRefused(t *testing.T) {
	for want, s := range map[string]Schedule{
		"either":                      {},
		"never comes":                 {Cron: "0 0 30 2 *"},
		`in "zone"`:                   {Cron: "CRON_TZ=UTC"},
		"from 0 to 59":                {Cron: "61 * * * *"},
		`"+5" is not`:                 {Cron: "+5 * * * *"},
		`"" is not`:                   {Cron: "1,,2 * * * *"},
		`"*" is not`:                  {Cron: "*-5 * * * *"},
		`"15w" is not`:                {Cron: "0 0 15W * *"},
		"from 1 to 5":                 {Cron: "0 0 * * MON#6"},
		"has 3 fields":                {Cron: "* * *"},
		"no year":                     {Cron: "0 0 8 * * ? 2027"},
		`write "0 8 * * *"`:           {Cron: "0 8 * * ? *"},
		`write "0/15 8 * * mon-fri"`:  {Cron: "0/15 8 ? * 2-6 *"},
		`write "0 8 * * tue#2"`:       {Cron: "0 8 ? * 3#2 2027"},
		`write "every: 90m"`:          {Cron: "*/90 * * * *"},
		`write "every: 36h"`:          {Cron: "0 */36 * * *"},
		`write "every: 1080h"`:        {Cron: "0 0 */45 * *"},
		"starts again":                {Cron: "0 0 1 */18 *"},
		`step "0"`:                    {Cron: "*/0 * * * *"},
		`write "22-23,0-2"`:           {Cron: "0 22-2 * * *"},
		"unknown zone":                {Cron: "@daily", Zone: "Europe/Amsterdom"},
		`"America/New_Yrok" is neith`: {Cron: "0 3 * * * America/New_Yrok"},
		"two zones":                   {Cron: "0 3 * * * UTC", Zone: "Europe/Amsterdam"},
		"@hourly":                     {Cron: "@reboot"},
		`under "every"`:               {Cron: "@every 1m"},
		"no zone":                     {Every: time.Hour, Zone: "UTC"},
		"shorter":                     {Every: time.Millisecond},
	} {
		if _, err := s.timetable(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", s, err, want)
		}
	}
}

func TestLatestAgreesWithCountingEveryTick(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, s := range []Schedule{{Every: 7 * time.Minute}, {Cron: "*/5 9-17 * * 1-5", Zone: "Europe/Amsterdam"}, {Cron: "30 2 1 * *", Zone: "America/New_York"}} {
		next, _ := s.timetable()
		for range 30 {
			due := next(time.Unix(1_800_000_000+random.Int64N(4e7), 0))
			span := time.Duration(1+random.Int64N(3e6)) * time.Second
			all := append([]time.Time{due}, ticks(t, s, due, span+1)...)
			if got, want := next.latest(due, due.Add(span)), all[len(all)-1]; !got.Equal(want) {
				t.Fatalf("%v, %v after %v: got %v, want %v", s, span, due, got, want)
			}
		}
	}
}

func FuzzCron(f *testing.F) {
	for _, seed := range []string{"0 3 * * 7", "TZ=", "@every", "* * * * -7", "0 0 29 2 *", "0 8 ? * 3#2 *", "1-5/2 * L * sat-sun"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		next, err := Schedule{Cron: expression, Zone: "Europe/Amsterdam"}.timetable()
		if from := time.Unix(1_800_000_000, 0); err == nil && !next(from).After(from) {
			t.Fatalf("the tick after %v is %v", from, next(from))
		}
	})
}
