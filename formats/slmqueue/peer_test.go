package slmqueue_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const phpJob = `App\Job`

// exchange is a request to testdata/peer.php, or its answer. A value is answered
// with a body, and a body with a value.
type exchange struct {
	Value     any
	Body, Job string
	Binary    bool
}

func startPHP(t *testing.T) func(expect.T, exchange) exchange {
	t.Helper()
	cmd := exec.Command(testserver.Program(t, "php"), "-d", "display_errors=stderr", "testdata/peer.php")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	expect.NoError(t, err)
	out, err := cmd.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() {
		expect.NoError(t, in.Close())
		expect.NoError(t, cmd.Wait())
	})
	requests, answers := json.NewEncoder(in), json.NewDecoder(out)
	return func(t expect.T, request exchange) (answer exchange) {
		t.Helper()
		expect.NoError(t, requests.Encode(request))
		expect.NoError(t, answers.Decode(&answer))
		return answer
	}
}

// form describes a value as peer.php does. It makes no difference between a list
// and a map with its keys, nor between bytes and text, since PHP makes none.
func form(value any) any {
	switch v := value.(type) {
	case nil:
		return []any{"null", ""}
	case bool:
		return []any{"bool", strconv.FormatBool(v)}
	case int64:
		return []any{"int", strconv.FormatInt(v, 10)}
	case float64:
		return []any{"float", fmt.Sprintf("%016x", math.Float64bits(v))}
	case json.Number:
		if f, _ := v.Float64(); strings.ContainsAny(string(v), ".e") {
			return form(f)
		}
		return []any{"int", string(v)}
	case string, []byte:
		return []any{"string", fmt.Sprintf("%x", v)}
	case time.Time:
		return []any{"date", fmt.Sprintf("%d.%06d %s", v.Unix(), v.Nanosecond()/1000, v.Format("-07:00"))}
	}
	pairs := []any{}
	add := func(key string, member any) {
		pairs = append(pairs, []any{hex.EncodeToString([]byte(key)), form(member)})
	}
	list, _ := value.([]any)
	for i, member := range list {
		add(strconv.Itoa(i), member)
	}
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		add(key, object[key])
	}
	return []any{"array", pairs}
}

func values(binary bool, depth int) *rapid.Generator[any] {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-0-9]{0,3}|[";:{}\\\x00\x{ffff}/]{0,5}`))
	kinds := []*rapid.Generator[any]{
		rapid.SampledFrom([]any{nil, true, false, math.Inf(1), math.Inf(-1), math.Copysign(0, -1)}),
		rapid.Int64().AsAny(), rapid.Float64().AsAny(), text.AsAny(),
		rapid.Custom(func(t *rapid.T) any {
			zone := time.FixedZone("", 900*rapid.IntRange(-48, 56).Draw(t, "quarters"))
			return time.UnixMicro(rapid.Int64Range(0, 1<<57).Draw(t, "instant")).In(zone)
		}),
	}
	if binary {
		kinds = append(kinds, rapid.SliceOfN(rapid.Byte(), 1, 20).AsAny())
	}
	if depth > 0 {
		member := values(binary, depth-1)
		kinds = append(kinds, rapid.Map(rapid.SliceOfN(member, 0, 5), func(list []any) any { return append([]any{}, list...) }),
			rapid.MapOfN(text, member, 0, 5).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestValuesRoundTripThroughPHP(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	rapid.Check(t, func(t *rapid.T) {
		var format slmqueue.Format
		binary := rapid.Bool().Draw(t, "binary")
		if binary {
			format.Binary = []string{phpJob}
		}
		value := rapid.SliceOfN(values(binary, 3), 1, 10).Draw(t, "value")

		payload, err := format.Marshal(value)
		expect.NoError(t, err)
		body, err := format.Encode(adapters.Message{ID: "7", Job: phpJob, Payload: payload}, true)
		expect.NoError(t, err)
		got := php(t, exchange{Body: string(body), Binary: binary})
		if got.Job != phpJob || !reflect.DeepEqual(got.Value, form(value)) || !envelope.IsText(body) {
			t.Fatalf("PHP read %q as %v, want %v", body, got, form(value))
		}

		var back any
		body = []byte(php(t, exchange{Value: form(value), Binary: binary}).Body)
		read(t, body, &back)
		if !reflect.DeepEqual(form(back), form(value)) {
			t.Fatalf("Go read %q as %v, want %v", body, back, value)
		}
	})
}

// The hour at the end of summer time occurs twice, and serialize() does not say which.
func TestReadsNamedZonesAsPHPDoes(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	for zone, instants := range map[string][]int64{
		"Europe/Amsterdam": {1729989000, 1729992600, 1711846800},
		"America/New_York": {1730611800, 1730615400},
		"Australia/Sydney": {1712417400, 1712421000},
		"UTC":              {-62169984000, 0},
		"NZDT":             {1729989000},
		"z":                {1729989000},
	} {
		for _, instant := range instants {
			body := php(t, exchange{Value: []any{"date", fmt.Sprintf("%d.000000 %s", instant, zone)}}).Body
			var got time.Time
			read(t, []byte(body), &got)
			if want := php(t, exchange{Body: body}).Value; !reflect.DeepEqual(form(got), want) {
				t.Errorf("%s: got %v, want %v", body, form(got), want)
			}
		}
	}
}
