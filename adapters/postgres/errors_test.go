package postgres

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestClassify(t *testing.T) {
	for passes, codes := range map[bool]string{
		true:  "08000 08006 08P01 25006 25P03 40001 40P01 53100 53200 53300 55P03 57014 57P01 57P02 57P03 58030",
		false: "0A000 22021 22P02 23505 28000 28P01 3D000 42501 42704 54000 P0001 XX000 XX001",
	} {
		for code := range strings.FieldsSeq(codes) {
			answer := &pgconn.PgError{Code: code}
			expect.Equal(t, code+" was not sent", errors.Is(classify(answer, false), adapters.ErrNotSent), passes)
			expect.Equal(t, code+" may pass", errors.Is(classify(answer, true), adapters.ErrUnreachable), passes)
			expect.Equal(t, code+" was surely not committed", errors.Is(classify(answer, true), adapters.ErrNotSent), false)
		}
	}
	expect.ErrorIs(t, classify(io.ErrUnexpectedEOF, true), adapters.ErrUnreachable)
	refusal := classify(&pgconn.PgError{Code: protocolViolation, Message: "SASL authentication failed"}, false)
	expect.Equal(t, "a pooler's refusal may pass", errors.Is(refusal, adapters.ErrUnreachable), false)
}

func TestParseURL(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://db/app": "postgres://db:5432/app?schema=slmq",
		"postgresql://u:p%40ss@[::1]:6/app?schema=My-jobs": "postgres://[::1]:6/app?schema=My-jobs",
		"postgres://a:1,b:2/app":                           "postgres://a:1/app?schema=slmq",
	} {
		c, err := parseURL(url, nil)
		expect.NoError(t, err)
		expect.Equal(t, "the location", c.location(), want)
	}
	for url, want := range map[string]string{
		"postgres:":                            "names no server",
		"postgres:db/app":                      "names no server",
		`postgres://db/app?schema=a"b`:         "must be up to 63 letters",
		"postgres://db/app?schema=$slmq$":      "must be up to 63 letters",
		"postgres://u:secret@db/app?sslmode=x": "sslmode is invalid",
		"postgres://u:secret/x@db/app":         "percent-encoded",
		"postgres://u:secret%zz@db/app":        "percent-encoded",
	} {
		_, err := parseURL(url, nil)
		expect.ErrorContains(t, err, want)
		expect.Equal(t, "the error has the password", strings.Contains(err.Error(), "secret"), false)
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("postgres://u:p@a:1,b/app?schema=jobs")
	f.Add("postgres:?schema=x")
	f.Fuzz(func(t *testing.T, url string) {
		if c, err := parseURL(url, nil); err == nil && strings.ContainsAny(c.schema, `"'$\`) {
			t.Errorf("%q gives the schema %q", url, c.schema)
		}
	})
}
