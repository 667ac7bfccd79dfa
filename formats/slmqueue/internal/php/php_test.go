package php_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/formats/slmqueue/internal/php"
)

type base struct {
	ID     int `json:"id"`
	Hidden string
}

type order struct {
	base
	Hidden  bool
	Note    string          `json:"note,omitempty"`
	Skipped string          `json:"-"`
	Total   int64           `json:"total,string"`
	From    netip.Addr      `json:"from,omitzero"`
	Extra   json.RawMessage `json:"extra,omitempty"`
	Next    *order          `json:"next,omitempty"`
}

func TestWritesAndReadsGoValues(t *testing.T) {
	for text, value := range map[string]any{
		`s:2:"` + "\xff\x00" + `";`:  []byte{0xff, 0},
		`d:0.1;`:                     float32(0.1),
		`d:-INF;`:                    math.Inf(-1),
		`a:0:{}`:                     struct{}{},
		`N;`:                         []int(nil),
		`a:2:{i:-1;b:1;i:7;b:0;}`:    map[int]bool{7: false, -1: true},
		`a:2:{s:2:"05";N;i:5;i:0;}`:  map[string]*int{"5": new(0), "05": nil},
		`a:2:{i:0;i:1;i:1;i:255;}`:   [2]byte{1, 255},
		`a:1:{i:0;s:7:"1.2.3.4";}`:   []netip.Addr{netip.MustParseAddr("1.2.3.4")},
		`i:9223372036854775807;`:     uint64(math.MaxInt64),
		`a:2:{s:1:"b";d:1;i:0;i:1;}`: json.RawMessage(`{"b":1.0,"0":1}`),
		`s:1:"` + "\xff" + `";`:      json.RawMessage(`{"$base64":"/w=="}`),

		`a:3:{s:2:"id";i:7;s:6:"Hidden";b:1;s:5:"total";s:2:"12";}`: order{base: base{ID: 7}, Hidden: true, Total: 12},
	} {
		if got, err := php.Marshal(value); err != nil || string(got) != text {
			t.Errorf("%#v: got %q, %v, want %q", value, got, err, text)
		}
		reads(t, text, value)
	}
}

func reads(t *testing.T, text string, want any) {
	t.Helper()
	target := reflect.New(reflect.TypeOf(want))
	if err := php.Unmarshal([]byte(text), target.Interface()); err != nil || !reflect.DeepEqual(target.Elem().Interface(), want) {
		t.Errorf("%q: got %#v, %v, want %#v", text, target.Elem(), err, want)
	}
}

func TestReadsWhatPHPIsLooseAbout(t *testing.T) {
	reads(t, `a:0:{}`, []string{})
	reads(t, `a:0:{}`, map[string]int{})
	reads(t, `a:0:{}`, order{})
	reads(t, `a:2:{i:0;i:7;i:4;i:11;}`, []int{7, 11})
	reads(t, `a:3:{i:0;s:4:"1042";i:1;d:10;i:2;N;}`, []int{1042, 10, 0})
	reads(t, `a:2:{i:0;s:5:"19.90";i:1;i:3;}`, []float64{19.9, 3})
	reads(t, `a:2:{i:0;s:1:"1";i:1;i:0;}`, []bool{true, false})
	reads(t, `i:1042;`, "1042")
	reads(t, `a:2:{s:2:"ID";i:7;s:7:"unknown";i:1;}`, order{base: base{ID: 7}})
	reads(t, `a:2:{i:0;C:1:"A":3:{abc}i:1;r:2;}`, []string{"abc", "abc"})
	reads(t, `s:20:"2024-01-02T03:04:05Z";`, time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC))
}

func TestRefusesWhatWouldChange(t *testing.T) {
	for text, target := range map[string]any{
		`d:1.5;`:             new(int),
		`i:256;`:             new(uint8),
		`i:-1;`:              new(uint),
		`s:3:"abc";`:         new(float64),
		`b:0;`:               new(string),
		`i:2;`:               new(bool),
		`a:1:{s:1:"k";i:1;}`: new([]int),
		`a:1:{i:0;i:1;}`:     new(order),
		`a:1:{i:0;i:2;}`:     new([0]int),
		`d:NAN;`:             new(json.RawMessage),
	} {
		if php.Unmarshal([]byte(text), target) == nil {
			t.Errorf("%q went into a %T", text, target)
		}
	}

	cycle, pointer := &order{}, new(any)
	cycle.Next, *pointer = cycle, pointer
	for i, value := range []any{"\xff", map[string]int{"\xff": 1}, uint64(math.MaxInt64 + 1), json.RawMessage("9223372036854775808"),
		json.RawMessage("{"), make(chan int), struct{ id int }{7}, map[float64]int{1: 1}, cycle, pointer, time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)} {
		if got, err := php.Marshal(value); err == nil {
			t.Errorf("value %d became %.100q", i, got)
		}
	}
}

func nested(depth int, inner string) string {
	return strings.Repeat("a:1:{i:0;", depth) + inner + strings.Repeat("}", depth)
}

// doubling has arrays that each refer twice to the one before.
func doubling(levels int) string {
	text := fmt.Sprintf("a:%d:{i:0;N;", levels+1)
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("i:%d;a:2:{i:0;R:%d;i:1;R:%[2]d;}", i, i+1)
	}
	return text + "}"
}

var hostile = map[string]string{
	nested(php.MaxDepth+1, "N;"):                                         "nested",
	"a:2:{i:0;" + nested(300, "N;") + "i:1;" + nested(300, "R:2;") + "}": "nested",
	doubling(60):                             "references stand for",
	`O:8:"stdClass":1:{s:1:"a";r:1;}`:        "contains itself",
	`r:1;`:                                   "contains itself",
	`a:1:{i:0;R:9;}`:                         "points at nothing",
	`a:3:{i:0;C:1:"A":2:{N;}i:1;N;i:2;R:3;}`: "Serializable",
	`a:9223372036854775807:{}`:               "length",
	`s:-1:"";`:                               "length",
	`s:1:"ab";`:                              "expected",
	`i:9223372036854775808;`:                 "integer",
	`a:1:{N;N;}`:                             "key",
	`N;N;`:                                   "more after",
	``:                                       "ends too soon",
}

func TestRefusesHostileText(t *testing.T) {
	for text, want := range hostile {
		if err := php.Unmarshal([]byte(text), new(any)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got the error %v, want %q", text, err, want)
		}
	}
	for _, text := range []string{nested(php.MaxDepth, "N;"), doubling(10)} {
		if err := php.Unmarshal([]byte(text), new(any)); err != nil {
			t.Errorf("%.60q: %v", text, err)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	for text := range hostile {
		if len(text) < 100 {
			f.Add([]byte(text))
		}
	}
	f.Add([]byte(`a:4:{s:2:"id";d:1.0E+25;s:4:"next";O:1:"A":1:{s:7:"` + "\x00*\x00" + `note";E:3:"A:b";}s:5:"extra";R:3;s:5:"total";b:1;}`))
	f.Add([]byte(`O:8:"DateTime":3:{s:4:"date";s:19:"2024-07-15 08:00:00";s:13:"timezone_type";i:1;s:8:"timezone";s:6:"+05:30";}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, target := range []any{new(order), new(map[int][]time.Time), new(json.RawMessage)} {
			err := php.Unmarshal(data, target)
			if raw, ok := target.(*json.RawMessage); ok && err == nil && !json.Valid(*raw) {
				t.Fatalf("malformed JSON: %q", *raw)
			}
		}
		// Whatever can be read and written is stable from then on.
		rewrite := func(data []byte) ([]byte, error) {
			var value any
			if err := php.Unmarshal(data, &value); err != nil {
				return nil, err
			}
			return php.Marshal(value)
		}
		if once, err := rewrite(data); err == nil {
			if twice, err := rewrite(once); err != nil || !bytes.Equal(once, twice) {
				t.Fatalf("%q became %q, %v", once, twice, err)
			}
		}
	})
}
