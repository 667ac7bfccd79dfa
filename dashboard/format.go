package dashboard

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/schedules"
)

// visible spells out the characters that would hide, or reorder the text around
// them. The templates take care of markup.
func visible(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			out.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// firstLine returns as much of an error as suits a table.
func firstLine(text string) string {
	text = strings.TrimSpace(text)
	line, _, _ := strings.Cut(text, "\n")
	if line = fmt.Sprintf("%.160s", line); line != text {
		line = strings.TrimSpace(line) + "…"
	}
	return visible(line)
}

// summary returns the line of a task's error that says what went wrong.
func summary(message string) string { return visible(inspect.Summary(message)) }

// count returns a dash for what the broker cannot count.
func count(counts adapters.Counts, status adapters.Status) string {
	if n, known := counts[status]; known {
		return humanize.Comma(n)
	}
	return "–"
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// span rounds a duration to one unit.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d.Round(time.Hour)/time.Hour)
	}
	return plural(int(math.Round(d.Hours()/24)), "day")
}

// when returns the times of a schedule. An interval is exact, and ends with no unit that is zero.
func when(schedule schedules.Schedule) string {
	text := schedule.String()
	if schedule.Cron == "" {
		text = strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
	}
	return visible(text)
}

func relative(t time.Time) string {
	switch ahead := time.Until(t); {
	case ahead.Abs() < time.Second:
		return "just now"
	case ahead > 0:
		return "in " + span(ahead)
	default:
		return span(ahead.Abs()) + " ago"
	}
}

// percent rounds down, so that only what is complete shows as 100.
func percent(fraction float64) int { return int(fraction*100 + 1e-9) }

// title takes a status or an action.
func title(word any) string {
	text := fmt.Sprint(word)
	return strings.ToUpper(text[:min(len(text), 1)]) + text[min(len(text), 1):]
}
