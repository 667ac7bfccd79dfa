package inspect_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// traceback is the error of a Python command job. It is longer than what an ancestor's row keeps of it.
func traceback(exception string) string {
	return `exit status 1: Traceback (most recent call last):
  File "/srv/application/jobs/send_invoice.py", line 31, in <module>
    main(json.load(sys.stdin))
    ~~~~^^^^^^^^^^^^^^^^^^^^^^
  File "/srv/application/jobs/send_invoice.py", line 12, in main
    send(customer["email"])
` + exception
}

// summaries has errors in the forms that runtimes and servers give them, each with its summary.
func summaries() [][2]string {
	return [][2]string{
		{traceback("KeyError: 'email'"), "exit status 1: KeyError: 'email'"},
		{strings.ReplaceAll(traceback("KeyError: 'name'"), "\n", "\r\n"), "exit status 1: KeyError: 'name'"},
		{traceback("OSError: a\nmore about it"), "exit status 1: OSError: a more about it"},
		{"exit status 1: ...ne 3, in f\n  File \"a.py\", line 4, in g\n    1/0\nZeroDivisionError: division by zero", "exit status 1: ZeroDivisionError: division by zero"},
		{
			traceback("KeyError: 'a'\n\nDuring handling of the above exception, another exception occurred:\n\n" +
				"Traceback (most recent call last):\n  File \"a.py\", line 4, in g\nValueError: no address"),
			"exit status 1: ValueError: no address",
		},
		{
			"exit status 1: + Exception Group Traceback (most recent call last):\n  |   File \"a.py\", line 1, in <module>\n" +
				"  | ExceptionGroup: unhandled errors (1 sub-exception)\n  +-+---------------- 1 ----------------\n" +
				"    | Traceback (most recent call last):\n    |   File \"a.py\", line 2, in f\n    | TypeError: bad\n    +------------------------------------",
			"exit status 1: TypeError: bad",
		},
		{"descendant abc.1 failed: " + traceback("KeyError: 'email'"), "descendant abc.1 failed: exit status 1: KeyError: 'email'"},
		{
			"exit status 1: /srv/a.js:1\nthrow new TypeError('x is null')\n^\n\nTypeError: x is null\n    at main (/srv/a.js:1:7)\n\nNode.js v22.1.0",
			"exit status 1: TypeError: x is null",
		},
		{"exit status 2: starting\npanic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.fail()", "exit status 2: panic: assignment to entry in nil map"},
		{"exit status 255: PHP Fatal error:  Uncaught Exception: no in a.php:3\nStack trace:\n#0 {main}", "exit status 255: PHP Fatal error: Uncaught Exception: no in a.php:3"},
		{"exit status 101: thread 'main' panicked at a.rs:2:5:\nno such user\nnote: run with a backtrace", "exit status 101: thread 'main' panicked at a.rs:2:5: no such user"},
		{"exit status 1: loading\n\x1b[31mError: disk full\x1b[0m\ncleaning up", "exit status 1: Error: disk full"},
		{"exit status 3: loading\nout of paper", "exit status 3: out of paper"},
		{"exit status 1: {\"level\":\"info\",\"msg\":\"start\"}\n{\"level\":\"error\",\"ts\":1.5,\"msg\":\"no disk\"}", "exit status 1: msg: no disk, level: error"},
		{
			"HTTP 422 Unprocessable Entity: {\n  \"request_id\": \"abc\",\n  \"field\": \"zip\",\n  \"error\": {\n    \"message\": \"zo\\u00eb is unknown\"\n  }\n}",
			"HTTP 422 Unprocessable Entity: message: zoë is unknown, field: zip",
		},
		{"HTTP 400 Bad Request: [\n {\"code\": 17, \"detail\": \"cut o", `HTTP 400 Bad Request: code: 17 "cut o`},
		{
			"HTTP 502 Bad Gateway: <html>\n<head><style>p { color: red }</style></head>\n<body><h1>No upstream</h1>\n</body></html>",
			"HTTP 502 Bad Gateway: No upstream",
		},
		{"smtp error 550\nat send", "smtp error 550"},
		{"the server said:\n  no", "the server said: no"},
		{"", ""},
	}
}

func TestSummaryIsTheLineThatTellsErrorsApart(t *testing.T) {
	t.Parallel()
	for _, c := range summaries() {
		expect.Equal(t, fmt.Sprintf("the summary of %q", c[0]), inspect.Summary(c[0]), c[1])
	}
}

func TestCausesKeepErrorsApart(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("while doing this, ", 20)
	messages := []string{
		"smtp error 421", "send: 550 no", "send: 421 no", "550 5.1.1 no", "550 5.7.1 no", "exit status 1", "exit status 2",
		"got HTTP/1.1 500", "got HTTP/1.1 503", "status=500", "status=404", "status_code: 500", "status_code: 502",
		"server returned 500", "server returned 429", "[Errno 2] x", "[Errno 13] x", "Error 1062 (23000)", "Error 1213 (23000)",
		"SQLSTATE[23505]", "SQLSTATE[40P01]", "ORA-00942", "ORA-00001", `{"code": 21211}`, `{"code": 21610}`,
		"OAuth2Error", "Http2Error", "Base64DecodeError", "S3UploadFailedError", "psycopg2.OperationalError", "urllib3.OperationalError",
		"ConnectionRefusedError", "InvalidParameterValue", "NoSuchKeyId", "NoSuchBucket",
		long + "no user" + long, long + "no order" + long,
	}
	for _, c := range summaries() {
		messages = append(messages, c[0])
	}
	seen := map[string]string{}
	for _, message := range messages {
		cause := inspect.Cause(message)
		if other, taken := seen[cause]; taken {
			t.Errorf("%q and %q both have the cause %q", other, message, cause)
		}
		seen[cause] = message
	}
}

func TestIDsAndTimesDoNotSplitACause(t *testing.T) {
	t.Parallel()
	layouts := []string{time.RFC3339Nano, time.RFC1123, time.UnixDate, time.DateTime, time.Kitchen, "January 2, 2006 3:04 PM"}
	kinds := []*rapid.Generator[string]{
		rapid.StringMatching(`[1-9]\d{0,11}`), rapid.StringMatching(`user_\d{1,5}`), rapid.StringMatching(`INV-\d{1,6}`),
		rapid.StringMatching(`[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[\da-f]{4}-[\da-f]{12}`), rapid.StringMatching(`[\da-f]{32}`),
		rapid.StringMatching(`d[\da-v]{19}(\.[1-9]\d?)?`), rapid.StringMatching(`[a-z]{1,8}(\.[a-z]{3})?@[a-z]{2,8}\.com`),
		rapid.StringMatching(`10\.\d{1,2}\.\d{1,2}\.\d{1,2}:\d{4}`), rapid.StringMatching(`\d{1,3}(\.\d)?(ms|s)`),
		rapid.SampledFrom([]string{"cus_NffrFeUfNV2Hib", "cus_9s6XKzkNRiz8i3", "cus_QXg1o8vcGmoR32"}),
		rapid.SampledFrom([]string{"7", "999", "1,000", "12,345,678"}),
	}
	for _, layout := range layouts {
		kinds = append(kinds, rapid.Map(rapid.Int64Range(0, 4e18), func(n int64) string { return time.Unix(0, n).UTC().Format(layout) }))
	}
	forms := []func(string) string{
		func(id string) string { return "order " + id + " not found" },
		func(id string) string { return "smtp error 550: no mailbox (" + id + ")" },
		func(id string) string { return traceback("LookupError: nothing for '" + id + "'") },
		func(id string) string {
			body, _ := json.MarshalIndent(map[string]string{"error": "no " + id, "requestId": id + "x"}, "", "  ")
			return "HTTP 404 Not Found: " + string(body)
		},
	}
	rapid.Check(t, func(t *rapid.T) {
		kind, form := kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")], forms[rapid.IntRange(0, len(forms)-1).Draw(t, "form")]
		a, b := inspect.Cause(form(kind.Draw(t, "a"))), inspect.Cause(form(kind.Draw(t, "b")))
		if a != b {
			t.Fatalf("%q and %q", a, b)
		}
	})
}

func FuzzCause(f *testing.F) {
	for _, c := range summaries() {
		f.Add(c[0])
	}
	f.Add(strings.Repeat(`[{"é":`, 3000))
	f.Fuzz(func(t *testing.T, message string) {
		cause := inspect.Cause(message)
		for _, line := range []string{cause, inspect.Summary(message)} {
			if len(line) > 240 || !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) || line != strings.TrimSpace(line) {
				t.Errorf("%q would not come back through a form", line)
			}
		}
		if cause == "" {
			t.Error("an empty cause would select every task")
		}
	})
}

func BenchmarkCause(b *testing.B) {
	for name, message := range map[string]string{
		"line": "order 1234 of ann@example.com: dial tcp 10.0.0.1:5432: connection refused", "traceback": traceback("KeyError: 'user_17'"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				inspect.Cause(message)
			}
		})
	}
}

func TestExceptionsThatShareTheirFirstLineAreToldApart(t *testing.T) {
	traceback := func(code, exception string) string {
		return "exit status 1: Traceback (most recent call last):\n  File \"job.py\", line 7, in <module>\n    " + code + "\n    ^^^^\n" + exception
	}
	for message, want := range map[string]string{
		traceback("User(**p)", "ValueError: 1 error for User\nemail\n  field required"): "ValueError: # error for User email field required",
		traceback("User(**p)", "ValueError: 1 error for User\nage\n  not an integer"):   "ValueError: # error for User age not an integer",
		traceback("assert user.email", "AssertionError"):                                "AssertionError at: assert user.email",
		traceback("assert user.age", "AssertionError"):                                  "AssertionError at: assert user.age",
	} {
		expect.Equal(t, "the cause", inspect.Cause(message), "exit status 1: "+want)
	}
}
