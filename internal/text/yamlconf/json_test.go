package yamlconf_test

import (
	"encoding/json"
	"flag"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/internal/text/yamlconf"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	m.Run()
}

func TestToJSONKeepsEachValuesMeaning(t *testing.T) {
	for text, want := range map[string]string{
		".5": "0.5", "-.5": "-0.5", "+5": "5", "+.5e3": "0.5e3", "5.": "5.0", "5.e2": "5.0e2", "1.50": "1.50",
		"1_000": "1000", "1_000.5": "1000.5", "0x1F": "31", "-0x1f": "-31", "0o17": "15", "0b101": "5", "0": "0",
		"+18446744073709551615": "18446744073709551615", "123456789012345678901234567890": "123456789012345678901234567890",
		"!!float 5": "5", "True": "true", "!!bool yes": "true", "~": "null",

		// Text: what is quoted, and what is more likely a code than a number.
		`"+5"`: `"+5"`, "!!str 5": `"5"`, "01234": `"01234"`, "089": `"089"`, "1.2.3": `"1.2.3"`, "no": `"no"`,
		"2027-01-02": `"2027-01-02"`, "12:30": `"12:30"`,
	} {
		if got, err := yamlconf.ToJSON([]byte(text)); err != nil || string(got) != want {
			t.Errorf("%s became %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestToJSONRefusesWhatItWouldLose(t *testing.T) {
	for text, want := range map[string]string{
		"[.inf]":          `".inf" is no number that JSON can hold`,
		"{n: .nan}":       `".nan" is no number that JSON can hold`,
		"!!int five":      `"five" is no number`,
		"!!bool maybe":    "neither true nor false",
		"{a: 1, a: 2}":    `"a" is given twice`,
		"{[a, b]: 1}":     "a key must be a single value",
		"{n: {{ size }}}": "a key must be a single value",
	} {
		if got, err := yamlconf.ToJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s became %s, %v; want the error %s", text, got, err, want)
		}
	}
}

func TestEveryDecimalNumberKeepsItsValue(t *testing.T) {
	decimals := rapid.StringMatching(`[-+]?(\.[0-9]{1,25}|(0|[1-9][0-9]{0,25})(\.[0-9]{0,25})?)([eE][-+]?[0-9]{1,2})?`)
	rapid.Check(t, func(t *rapid.T) {
		text := decimals.Draw(t, "number")
		data, err := yamlconf.ToJSON([]byte(text))
		got, isNumber := new(big.Rat).SetString(string(data))
		want, _ := new(big.Rat).SetString(text)
		if err != nil || !json.Valid(data) || !isNumber || got.Cmp(want) != 0 {
			t.Fatalf("%s became %s, %v", text, data, err)
		}
	})
}
