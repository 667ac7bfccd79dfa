package inspect

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

func comma(n int) string { return humanize.Comma(int64(n)) }

// plural returns a number with its noun, such as "1 task" or "2,000 tasks".
func plural(n int, noun string) string { return comma(n) + " " + english.PluralWord(n, noun, "") }
