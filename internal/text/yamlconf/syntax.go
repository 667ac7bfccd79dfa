package yamlconf

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var invisible = regexp.MustCompile("(?m)(^ *\t)|(\u00a0)|(^\uFEFF?```)")

// syntaxError adds the likely cause to the parser's error, if it is one that is
// hard to see or that the parser does not name.
func syntaxError(err error, data []byte) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	found := invisible.FindSubmatchIndex(data)
	for i, cause := range []string{"is indented with a tab; use spaces", "has a no-break space; use a plain one", "is a Markdown fence; remove it"} {
		if found != nil && found[2*i+2] >= 0 {
			return fmt.Errorf("%s (line %d %s)", text, 1+bytes.Count(data[:found[0]], []byte("\n")), cause)
		}
	}
	return errors.New(text)
}
