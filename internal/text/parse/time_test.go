package parse_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/internal/text/parse"
)

func amsterdam(t testing.TB) *time.Location {
	zone, err := time.LoadLocation("Europe/Amsterdam")
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestTimeSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-01-31T14:04:00Z": {
			"2027-01-31T15:04:00+01:00", "2027-01-31t14:04:00z", "2027-01-31 15:04", " 2027/1/31 15:04 ", "2027.01.31 15:04:00",
			"20270131T140400Z", "2027-01-31 09:04 -0500", "2027-01-31 19:34+0530", "2027-01-31 16:04 UTC+2", "2027-01-31 14:04 utc",
			"2027-01-31 09:04 America/New_York", "Sun, 31 Jan 2027 14:04:00 GMT", "Sun Jan 31 14:04:00 UTC 2027",
			"Sunday, January 31st, 2027 at 3:04 PM", "31 JANUARY 2027 3:04pm", "31-jan-2027 3:04 p.m.", "31/01/2027 15:04",
			"1/31/2027 15:04", "31.01.2027, 15:04", "15:04 31 Jan 2027", "1801404240", "@1801404240", "1801404240000",
		},
		"2027-07-06T22:00:00Z":    {"2027-07-07", "07/07/2027", "20270707", "7 July 2027 12:00 am"},
		"2027-08-01T10:00:00.25Z": {"2027-08-01 12:00:00.25", "1st of August 2027 12:00:00,250 pm"},
	} {
		for _, text := range spellings {
			if got, err := parse.Time(text, amsterdam(t)); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
				t.Errorf("%q is %v, %v; want %s", text, got.UTC(), err, want)
			}
		}
	}
}

func TestTimeRefusals(t *testing.T) {
	for text, cause := range map[string]string{
		"01/02/2027":              "1 February or 2 January",
		"2027-10-31 02:30":        "comes twice",
		"2027-03-28 02:30":        "skipped",
		"2027-01-31 15:04 CST":    "zone",
		"2027-01-31 15:04 +25:00": "zone",
		"2027-01-31 24:00":        "impossible",
		"2027-01-31 13:00 pm":     "impossible",
		"15:04":                   "no date",
		"":                        "no date",
		"31/01/27":                "not a time",
		"2027-02-30":              "not a time",
		"2027-01-31 15":           "not a time",
		"2027-01-31 15:405":       "impossible",
		"tomorrow":                "not a time",
	} {
		if got, err := parse.Time(text, amsterdam(t)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q is %v, %v; want an error with %q", text, got, err, cause)
		}
	}
}

func TestTimeReadsWhatGoWrites(t *testing.T) {
	zone := amsterdam(t)
	rapid.Check(t, func(t *rapid.T) {
		offset := time.FixedZone("", rapid.IntRange(-48, 56).Draw(t, "quarters")*15*60)
		want := time.Unix(rapid.Int64Range(0, 1<<33).Draw(t, "seconds"), 0).In(offset)
		text := want.Format(rapid.SampledFrom([]string{time.RFC3339, time.RFC1123Z, time.RubyDate, "January 2, 2006 3:04:05 PM -07:00"}).Draw(t, "layout"))
		if got, err := parse.Time(text, zone); err != nil || !got.Equal(want) {
			t.Fatalf("%q is %v, %v", text, got, err)
		}
	})
}

func FuzzTime(f *testing.F) {
	f.Add("2027-01-31T15:04:05.5+01:00")
	f.Add("Sun, 31st Jan 2027 3:04 pm UTC")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parse.Time(text, time.UTC)
		if err != nil {
			return
		}
		if again, err := parse.Time(first.Format(time.RFC3339Nano), time.UTC); first.Location() == time.UTC && (err != nil || !again.Equal(first)) {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, first, again, err)
		}
	})
}
