package limits_test

import (
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestBadRulesAreRefusedWithAdvice(t *testing.T) {
	for advice, rule := range map[string]adapters.Rule{
		"bounds nothing":        {PerKey: true},
		"cannot be negative":    {Limit: adapters.Limit{Running: -1}},
		"a rate needs":          {Limit: adapters.Limit{Period: time.Second}},
		`key "a": a rate needs`: {Keys: map[string]adapters.Limit{"a": {Starts: 1}}},
	} {
		_, ofQueue := limits.New("q", &rule, nil, nil)
		_, ofJob := limits.New("q", nil, map[string]*adapters.Rule{"job": &rule}, nil)
		for _, err := range []error{ofQueue, ofJob} {
			if err == nil || !strings.Contains(err.Error(), advice) {
				t.Errorf("got %v, want an error with %q", err, advice)
			}
		}
	}
}

func TestLimitsCoverAliasesAndHaveADigestOfTheirValues(t *testing.T) {
	build := func(running int) *adapters.Limits {
		jobs := map[string]*adapters.Rule{"job": {Limit: adapters.Limit{Running: running}}}
		l, err := limits.New("q", nil, jobs, map[string]string{"old": "job", "older": "free"})
		expect.NoError(t, err)
		return l
	}
	l := build(1)
	if l.Jobs["old"] != l.Jobs["job"] || l.Cover("older") || l.Cover("free") {
		t.Errorf("the jobs' rules are %v", l.Jobs)
	}
	if l.Digest != build(1).Digest || l.Digest == build(2).Digest {
		t.Error("the digest does not follow the values")
	}
	if none, err := limits.New("q", nil, nil, nil); none != nil || err != nil {
		t.Errorf("without rules got %v, %v", none, err)
	}
}
