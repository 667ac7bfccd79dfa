package schedules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// field describes one field of a cron expression.
type field struct {
	name      string
	low, high int
	names     []string // of the values from low up

	// A step of 1 is this many of the unit, for advice on intervals.
	units int
	unit  string
}

var (
	secondField = field{name: "second", high: 59, units: 1, unit: "s"}
	minuteField = field{name: "minute", high: 59, units: 1, unit: "m"}
	hourField   = field{name: "hour", high: 23, units: 1, unit: "h"}
	dayField    = field{name: "day of the month", low: 1, high: 31, units: 24, unit: "h"}
	monthField  = field{
		name: "month", low: 1, high: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec"),
	}
	weekdayField = field{
		name: "day of the week", high: 7, names: strings.Fields("sun mon tue wed thu fri sat"), units: 24, unit: "h",
	}
)

var shorthands = map[string]string{
	"@hourly":   "0 * * * *",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@weekly":   "0 0 * * 0",
	"@monthly":  "0 0 1 * *",
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
}

// parseCron also returns the name of the zone that ends the expression, if one does.
func parseCron(expression string) (c *cron, zone string, err error) {
	if strings.Contains(expression, "TZ=") {
		return nil, "", errors.New(`put the time zone in "zone", or its bare name after the last field`)
	}
	words, zone := cutZone(strings.Fields(expression))
	fields, err := sixFields(strings.ToLower(strings.Join(words, " ")))
	if err != nil {
		return nil, "", err
	}

	c = &cron{bothDays: isOpen(fields[3]) || isOpen(fields[5])}
	for i, parse := range []func(text string) error{
		secondField.into(&c.seconds), minuteField.into(&c.minutes), hourField.into(&c.hours),
		c.parseDays, monthField.into(&c.months), c.parseWeekdays,
	} {
		if err := parse(fields[i]); err != nil {
			return nil, "", err
		}
	}
	return c, zone, nil
}

// cutZone takes off a last word that follows a whole expression, and starts with a
// letter but not with a day of the week.
func cutZone(words []string) (rest []string, zone string) {
	if len(words) < 2 || len(words) < 6 && words[0][0] != '@' {
		return words, ""
	}
	last := words[len(words)-1]
	start := strings.ToLower(last[:min(len(last), 3)])
	if !unicode.IsLetter(rune(last[0])) || slices.Contains(weekdayField.names, start) {
		return words, ""
	}
	return words[:len(words)-1], last
}

// sixFields returns the fields of an expression, seconds first.
func sixFields(expression string) ([]string, error) {
	if long, ok := shorthands[expression]; ok {
		expression = long
	}
	fields := strings.Fields(expression)
	switch {
	case strings.HasPrefix(expression, "@every"):
		return nil, errors.New(`write an interval under "every"`)
	case strings.HasPrefix(expression, "@"):
		return nil, errors.New("write @hourly, @daily, @weekly, @monthly or @yearly, or five fields")
	case len(fields) == 5:
		return append([]string{"0"}, fields...), nil
	case len(fields) != 6:
		return nil, fmt.Errorf("it has %d fields; write five, or six with seconds first, and no year", len(fields))
	case fields[2] == "?" || fields[4] == "?": // AWS has a ? for one of its days, and here those are hour and month
		return nil, fmt.Errorf("this is AWS's form, which ends with a year; write %q", fromAWS(fields))
	}
	return fields, nil
}

// awsWeekday finds a number that is a day of the week, and no step or count.
var awsWeekday = regexp.MustCompile(`(^|[,-])[1-7]`)

// fromAWS rewrites an expression of AWS's, whose days of the week count from Sunday as 1.
func fromAWS(fields []string) string {
	weekdays := awsWeekday.ReplaceAllStringFunc(fields[4], func(match string) string {
		last := len(match) - 1
		return match[:last] + weekdayField.names[match[last]-'1']
	})
	return strings.ReplaceAll(strings.Join(fields[:4], " ")+" "+weekdays, "?", "*")
}

// isOpen tells whether a day field leaves the choice of days to the other one too.
func isOpen(text string) bool { return text[0] == '*' || text == "?" }

// dayItems splits a day field, in which a lone ? stands for *.
func dayItems(text string) []string {
	if text == "?" {
		text = "*"
	}
	return strings.Split(text, ",")
}

func (c *cron) parseDays(text string) error {
	items := dayItems(text)
	for _, item := range items {
		if item == "l" {
			c.lastDay = true
			continue
		}
		// "*/100,1-7" is how a crontab starts a list with *, so that both days must match.
		if len(items) > 1 && strings.HasPrefix(item, "*/") {
			step, _ := parseNumber(item[2:])
			if step > dayField.high {
				item = "1"
			}
		}
		if err := dayField.addItem(&c.days, item); err != nil {
			return err
		}
	}
	return nil
}

func (c *cron) parseWeekdays(text string) error {
	for _, item := range dayItems(text) {
		name, count, isNth := strings.Cut(item, "#")
		if !isNth {
			if err := weekdayField.addItem(&c.weekdays, item); err != nil {
				return err
			}
			continue
		}
		weekday, err := weekdayField.value(name)
		if err != nil {
			return err
		}
		nth, ok := parseNumber(count)
		if !ok || nth < 1 || nth > 5 {
			return fmt.Errorf("%q needs a number from 1 to 5 after the #", item)
		}
		c.nthWeekdays[weekday%7].add(nth)
	}
	if c.weekdays.has(7) {
		c.weekdays.add(0)
	}
	return nil
}

// into returns a parser of a list, which adds its values to a set.
func (f field) into(values *set) func(text string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			if err := f.addItem(values, item); err != nil {
				return err
			}
		}
		return nil
	}
}

// addItem reads *, A or A-B, each with or without a /STEP.
func (f field) addItem(values *set, item string) error {
	span, stepText, hasStep := strings.Cut(item, "/")
	from, to, err := f.span(span, hasStep)
	if err != nil {
		return err
	}
	step := 1
	if hasStep {
		if step, err = f.step(stepText); err != nil {
			return err
		}
	}
	for value := from; value <= to; value += step {
		values.add(value)
	}
	return nil
}

// last is the field's highest value, leaving out the 7 that is Sunday again.
func (f field) last() int {
	if f.names != nil {
		return f.low + len(f.names) - 1
	}
	return f.high
}

// span reads *, A or A-B. Before a step, A alone runs to the field's end.
func (f field) span(text string, hasStep bool) (from, to int, err error) {
	if text == "*" {
		return f.low, f.last(), nil
	}
	first, second, isRange := strings.Cut(text, "-")
	from, err = f.value(first)
	switch {
	case err != nil:
		return 0, 0, err
	case !isRange && hasStep:
		return from, max(from, f.last()), nil
	case !isRange:
		return from, from, nil
	}

	to, err = f.value(second)
	switch {
	case err != nil || from <= to:
		return from, to, err
	case to == 0 && f.name == weekdayField.name: // as in MON-SUN
		return from, f.high, nil
	}
	return 0, 0, fmt.Errorf(`the range %q runs backwards; write "%d-%d,%d-%d"`, text, from, f.high, f.low, to)
}

// step refuses one that is longer than the field: it looks like an interval, and
// would tick once in each round of the field.
func (f field) step(text string) (int, error) {
	step, ok := parseNumber(text)
	if !ok || step < 1 {
		return 0, fmt.Errorf("the step %q is not a number from 1 up", text)
	}
	size := f.last() - f.low + 1
	if step <= size {
		return step, nil
	}
	err := fmt.Errorf("a step of %d is too long for the %s, which starts again after %d", step, f.name, size)
	if f.unit != "" {
		err = fmt.Errorf(`%w; for an interval, write "every: %d%s"`, err, step*f.units, f.unit)
	}
	return 0, err
}

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.names, text); i >= 0 {
		return f.low + i, nil
	}
	value, ok := parseNumber(text)
	if ok && value >= f.low && value <= f.high {
		return value, nil
	}
	allowed := fmt.Sprintf("a number from %d to %d", f.low, f.high)
	if f.names != nil {
		allowed += " or a name such as " + strings.ToUpper(f.names[1])
	}
	return 0, fmt.Errorf("%q is not a valid %s; write %s", text, f.name, allowed)
}

// parseNumber takes digits alone, with no sign.
func parseNumber(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 24)
	return int(n), err == nil
}
