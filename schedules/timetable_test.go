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

func TestSpellings(t *testing.T) {
	saturday := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for cron, want := range map[string]string{"0 3 * * 7": "Sun 03:00:00", "0 3 * * 5-7": "Sun 03:00:00", " 0 3 * * MON ": "Mon 03:00:00", "@Daily": "Sun 00:00:00", "*/10 * * * * *": "Sat 12:00:10"} {
		if got := ticks(t, Schedule{Cron: cron}, saturday, 48*time.Hour)[0].Format("Mon 15:04:05"); got != want {
			t.Errorf("%q: got %s, want %s", cron, got, want)
		}
	}
}

func TestBadSchedulesAreRefused(t *testing.T) {
	for want, s := range map[string]Schedule{
		"either":        {},
		"never comes":   {Cron: "0 0 30 2 *"},
		`in "zone"`:     {Cron: "CRON_TZ=UTC"},
		"above maximum": {Cron: "61 * * * *"},
		"5 to 6 fields": {Cron: "* * *"},
		"unknown zone":  {Cron: "@daily", Zone: "Europe/Amsterdom"},
		`under "every"`: {Cron: "@every 1m"},
		"no zone":       {Every: time.Hour, Zone: "UTC"},
		"shorter":       {Every: time.Millisecond},
	} {
		if _, err := s.timetable(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", s, err, want)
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
	for _, seed := range []string{"0 3 * * 7", "TZ=", "@every", "* * * * -7", "0 0 29 2 *"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		next, err := Schedule{Cron: expression, Zone: "Europe/Amsterdam"}.timetable()
		if from := time.Unix(1_800_000_000, 0); err == nil && !next(from).After(from) {
			t.Fatalf("the tick after %v is %v", from, next(from))
		}
	})
}
