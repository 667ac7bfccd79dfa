package schedules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// modelField is a field of a generated expression, with the values that it means.
// The generator makes both, so the model shares nothing with the parser.
type modelField struct {
	text   string
	values [60]bool
	last   bool       // L
	nth    [7][6]bool // by day of the week, and its turn in the month
}

func (f *modelField) count() (n int) {
	for _, has := range f.values {
		if has {
			n++
		}
	}
	return n
}

// drawField draws a list of values, ranges and steps. Names start at low.
func drawField(t *rapid.T, low, high int, names string) *modelField {
	spell := func(value int) string {
		if names != "" && rapid.Bool().Draw(t, "by name") {
			return strings.Fields(names)[value-low]
		}
		return strconv.Itoa(value)
	}
	f := &modelField{}
	var items []string
	for range rapid.SampledFrom([]int{1, 1, 1, 2, 3}).Draw(t, "items") {
		from, to, step, text := low, high, 1, "*"
		form := rapid.SampledFrom([]string{"*", "*", "*/s", "a", "a-b", "a-b/s"}).Draw(t, "form")
		if form[0] == 'a' {
			from = rapid.IntRange(low, high).Draw(t, "from")
			to, text = from, spell(from)
		}
		if strings.HasPrefix(form, "a-b") && from < high {
			to = rapid.IntRange(from+1, high).Draw(t, "to")
			end := spell(to)
			if from == 0 {
				end = strconv.Itoa(to) // SUN-SUN is one day
			}
			text += "-" + end
		}
		if strings.HasSuffix(form, "/s") && from < to {
			step = rapid.IntRange(1, high).Draw(t, "step")
			text += "/" + strconv.Itoa(step)
		}
		for value := from; value <= to; value += step {
			f.values[value] = true
		}
		items = append(items, text)
	}
	f.text = strings.Join(items, ",")
	return f
}

// model is an expression that is checked against each minute in turn.
type model struct{ minute, hour, day, month, weekday *modelField }

func drawModel(t *rapid.T) model {
	m := model{
		minute:  drawField(t, 0, 59, ""),
		hour:    drawField(t, 0, 23, ""),
		day:     drawField(t, 1, 31, ""),
		month:   drawField(t, 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
		weekday: drawField(t, 0, 7, "SUN MON TUE WED THU FRI SAT SUN"),
	}
	switch rapid.IntRange(0, 5).Draw(t, "extension") {
	case 4:
		m.day.text += ",L"
		m.day.last = true
	case 5:
		weekday, n := rapid.IntRange(0, 7).Draw(t, "weekday"), rapid.IntRange(1, 5).Draw(t, "nth")
		m.weekday.text += fmt.Sprintf(",%d#%d", weekday, n)
		m.weekday.nth[weekday%7][n] = true
	}
	return m
}

func (m model) String() string {
	return strings.Join([]string{m.minute.text, m.hour.text, m.day.text, m.month.text, m.weekday.text}, " ")
}

// matches takes a reading of the wall clock, in minutes since 1970.
func (m model) matches(reading int64) bool {
	if !m.minute.values[reading%60] || !m.hour.values[reading/60%24] {
		return false
	}
	t := time.Unix(reading*60, 0).UTC()
	_, month, date := t.Date()
	weekday := t.Weekday()
	byDate := m.day.values[date] || m.day.last && t.AddDate(0, 0, 1).Day() == 1
	byWeekday := m.weekday.values[weekday] || weekday == time.Sunday && m.weekday.values[7] ||
		m.weekday.nth[weekday][(date+6)/7]
	if m.day.text[0] == '*' || m.weekday.text[0] == '*' {
		return m.month.values[month] && byDate && byWeekday
	}
	return m.month.values[month] && (byDate || byWeekday)
}

// ticks returns the positions of the readings at which the expression ticks, the first aside.
func (m model) ticks(readings []int64) (positions []int) {
	everyHour := !slices.Contains(m.hour.values[:24], false)
	highest := readings[0]
	for i, reading := range readings[1:] {
		due := everyHour && m.matches(reading)
		for ; !everyHour && highest < reading; highest++ { // what the clock reaches or jumps over, once
			due = due || m.matches(highest+1)
		}
		if due {
			positions = append(positions, i+1)
		}
	}
	return positions
}

// readingsOf returns what a zone's clock shows at each minute of a year.
func readingsOf(zone *time.Location, start time.Time) (readings []int64) {
	end := start.AddDate(1, 0, 1)
	for t := start; t.Before(end); t = t.Add(time.Minute) {
		_, offset := t.In(zone).Zone()
		readings = append(readings, (t.Unix()+int64(offset))/60)
	}
	return readings
}

func TestEveryTickOfAYearAgreesWithAMinuteByMinuteModel(t *testing.T) {
	for name, year := range map[string]int{
		"Asia/Beirut":         2027, // a day starts at 01:00, and 23:00 comes twice
		"America/Havana":      2028, // midnight comes twice
		"America/Santiago":    2027,
		"Australia/Lord_Howe": 2040, // by half an hour, and past the end of the zone's table
		"Pacific/Apia":        2011, // 30 December is left out
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			zone, err := time.LoadLocation(name)
			if err != nil {
				t.Fatal(err)
			}
			start := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
			readings := readingsOf(zone, start)
			// Few expressions tick in many of an hour's minutes, as those take long to check.
			generator := rapid.Custom(drawModel)
			for seed, checked := 0, 0; checked < 25; seed++ {
				m := generator.Example(year*1000 + seed)
				if seed == 0 || m.minute.count() <= 6 {
					checkYear(t, m, name, start, readings)
					checked++
				}
			}
		})
	}
}

func checkYear(t *testing.T, m model, zone string, start time.Time, readings []int64) {
	t.Helper()
	want := m.ticks(readings)
	next, err := Schedule{Cron: m.String(), Zone: zone}.timetable()
	if err != nil {
		if len(want) > 0 || !strings.Contains(err.Error(), "never comes") {
			t.Errorf("%q: %v", m, err)
		}
		return
	}
	minute := func(position int) time.Time { return start.Add(time.Duration(position) * time.Minute) }
	previous := start
	for _, position := range want {
		tick := minute(position)
		// A worker asks from the last tick, and also from any moment between two.
		for _, after := range []time.Time{previous, previous.Add(tick.Sub(previous) / 2)} {
			if got := next(after); !got.Equal(tick) {
				t.Errorf("%q after %v: got %v, want %v", m, after, got.UTC(), tick)
				return
			}
		}
		previous = tick
	}
	if got := next(previous); got.Before(minute(len(readings))) {
		t.Errorf("%q: got an extra tick at %v", m, got.UTC())
	}
}
