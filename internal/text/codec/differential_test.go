package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/internal/text/codec"
)

// The tests of this file also run under GOEXPERIMENT=jsonv2; see the Makefile.

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	m.Run()
}

type (
	namedAny    any
	namedString string

	// recursive reaches its interface only through itself.
	recursive struct {
		Next  *recursive
		Value []namedAny
	}
)

var leafTypes = []reflect.Type{
	reflect.TypeFor[bool](), reflect.TypeFor[int8](), reflect.TypeFor[int64](), reflect.TypeFor[uint64](),
	reflect.TypeFor[float32](), reflect.TypeFor[float64](), reflect.TypeFor[string](), reflect.TypeFor[namedString](),
	reflect.TypeFor[[]byte](), reflect.TypeFor[[2]byte](), reflect.TypeFor[any](), reflect.TypeFor[namedAny](),
	reflect.TypeFor[time.Time](), reflect.TypeFor[time.Duration](), reflect.TypeFor[netip.Addr](),
	reflect.TypeFor[json.Number](), reflect.TypeFor[json.RawMessage](), reflect.TypeFor[recursive](),
}

var (
	keyTypes = []reflect.Type{reflect.TypeFor[string](), reflect.TypeFor[int64](), reflect.TypeFor[netip.Addr]()}
	tagNames = []string{"", "", "a", "A", "a_b", "a-b", "-", "ชื่อ", "it's", "'a'", "a b", "$ref", "é", `a\b`}
	tagFlags = []string{
		"", "", "", ",", ",omitempty", ",omitzero", ",string", ",embed", ",inline", ",unknown", ",case:strict",
		",format:hex", ",format:unix", ",format:units",
	}
)

func drawType(t *rapid.T, depth int) reflect.Type {
	shape := "leaf"
	if depth > 0 {
		shapes := []string{"struct", "struct", "leaf", "pointer", "slice", "array", "map"}
		shape = rapid.SampledFrom(shapes).Draw(t, "shape")
	}
	switch shape {
	case "struct":
		return drawStruct(t, depth)
	case "pointer":
		return reflect.PointerTo(drawType(t, depth-1))
	case "slice":
		return reflect.SliceOf(drawType(t, depth-1))
	case "array":
		return reflect.ArrayOf(2, drawType(t, depth-1))
	case "map":
		return reflect.MapOf(rapid.SampledFrom(keyTypes).Draw(t, "key type"), drawType(t, depth-1))
	}
	return rapid.SampledFrom(leafTypes).Draw(t, "leaf type")
}

func drawStruct(t *rapid.T, depth int) reflect.Type {
	fields := make([]reflect.StructField, rapid.IntRange(1, 4).Draw(t, "fields"))
	for i := range fields {
		tag := rapid.SampledFrom(tagNames).Draw(t, "name") + rapid.SampledFrom(tagFlags).Draw(t, "flag")
		field := reflect.StructField{Name: fmt.Sprint("F", i), Type: drawType(t, depth-1)}
		field.Tag = reflect.StructTag(fmt.Sprintf("json:%q", tag))
		if field.Type.Kind() == reflect.Struct && field.Type.Name() == "" {
			field.Anonymous = rapid.Bool().Draw(t, "embedded")
		}
		fields[i] = field
	}
	return reflect.StructOf(fields)
}

var (
	texts   = rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"<&>", "\uFFFD", `\ufffd`, "\u2028", "12"}))
	samples = map[reflect.Type][]any{
		reflect.TypeFor[time.Time]():       {time.Time{}, time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)},
		reflect.TypeFor[netip.Addr]():      {netip.Addr{}, netip.IPv6Loopback()},
		reflect.TypeFor[json.Number]():     {json.Number("9007199254740993"), json.Number("1e400")},
		reflect.TypeFor[json.RawMessage](): {json.RawMessage(`{ "a": 1.0 }`), json.RawMessage(`"\ufffd"`)},
	}
	inInterfaces = []any{int64(9007199254740993), 0.1, "text", true, []any{uint64(1<<64 - 1)}, map[string]any{"n": 1}}
)

// fill gives v a value whose strings are all UTF-8.
func fill(t *rapid.T, v reflect.Value, depth int) {
	if choices, ok := samples[v.Type()]; ok {
		v.Set(reflect.ValueOf(rapid.SampledFrom(choices).Draw(t, "sample")))
		return
	}
	if depth == 0 || rapid.IntRange(0, 9).Draw(t, "zero") == 9 {
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int8, reflect.Int64:
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case reflect.Float32, reflect.Float64:
		v.SetFloat(rapid.Float64Range(-1e30, 1e30).Draw(t, "float"))
	case reflect.String:
		v.SetString(texts.Draw(t, "text"))
	case reflect.Interface:
		v.Set(reflect.ValueOf(rapid.SampledFrom(inInterfaces).Draw(t, "dynamic value")))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), depth-1)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field, depth-1)
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), rapid.IntRange(0, 2).Draw(t, "length"), 2))
		}
		for i := range v.Len() {
			fill(t, v.Index(i), depth-1)
		}
	case reflect.Map:
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(t, key, 1)
		fill(t, element, depth-1)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	}
}

func standardMarshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

type failer interface{ Fatalf(string, ...any) }

// expectStandardReading reads data as a type, with the codec and with encoding/json.
func expectStandardReading(t failer, data []byte, as reflect.Type) {
	got, want := reflect.New(as), reflect.New(as)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	wantErr := decoder.Decode(want.Interface())
	err := codec.JSON{}.Unmarshal(data, got.Interface())
	if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got.Interface(), want.Interface()) {
		t.Fatalf("%s as %v:\ngot  %#v, %v\nwant %#v, %v", data, as, got.Elem(), err, want.Elem(), wantErr)
	}
}

func TestGeneratedTypesTravelAsWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			value := reflect.New(drawStruct(t, 3)).Elem()
			fill(t, value, 8)
			want, wantErr := standardMarshal(value.Interface())
			data, err := codec.JSON{}.Marshal(value.Interface())
			if (err == nil) != (wantErr == nil) || !bytes.Equal(data, want) {
				t.Fatalf("%#v:\ngot  %s, %v\nwant %s, %v", value, data, err, want, wantErr)
			}
			if err == nil {
				expectStandardReading(t, data, value.Type())
				expectStandardReading(t, data, drawStruct(t, 2)) // a job whose type has changed
				expectStandardReading(t, data, reflect.TypeFor[map[string]any]())
			}
		}
	})
}

func TestFieldsComeBackWhateverTheirTags(t *testing.T) {
	for _, tag := range []string{"ชื่อ", "it's", ",embed", "a b"} {
		field := reflect.StructField{Name: "Name", Type: reflect.TypeFor[string]()}
		field.Tag = reflect.StructTag(fmt.Sprintf("json:%q", tag))
		typ := reflect.StructOf([]reflect.StructField{field})
		sent, back := reflect.New(typ), reflect.New(typ)
		sent.Elem().Field(0).SetString("Ann")
		data, err := codec.JSON{}.Marshal(sent.Interface())
		err = errors.Join(err, codec.JSON{}.Unmarshal(data, back.Interface()))
		if err != nil || back.Elem().Field(0).String() != "Ann" {
			t.Errorf("with the tag %q, %s came back as %+v, %v", tag, data, back.Elem(), err)
		}
	}
}

func TestANamedInterfaceKeepsANumbersDigits(t *testing.T) {
	var got recursive
	err := codec.JSON{}.Unmarshal([]byte(`{"Next": {"Value": [9007199254740993]}}`), &got)
	if err != nil || got.Next.Value[0] != json.Number("9007199254740993") {
		t.Errorf("got %#v, %v", got.Next, err)
	}
}

func TestNothingMayFollowTheValue(t *testing.T) {
	for _, target := range []any{new(any), new(struct{})} {
		for text, valid := range map[string]bool{"{} \n": true, "{} {}": false, "{}}": false, " ": false, "{": false} {
			err := codec.JSON{}.Unmarshal([]byte(text), target)
			if _, syntax := errors.AsType[*json.SyntaxError](err); syntax == valid {
				t.Errorf("%q into %T: %v", text, target, err)
			}
		}
	}
}

type (
	// hexText is binary, and travels as text that is not.
	hexText string

	// hiddenText travels as a field that reflection does not look at.
	hiddenText struct{ text string }

	// delegating has a method that only calls the standard encoder.
	delegating struct{ Text string }

	// loop contains itself, and leaves that out of its JSON.
	loop map[string]any
)

func (h hexText) MarshalText() ([]byte, error)    { return fmt.Appendf(nil, "%x", string(h)), nil }
func (h hiddenText) MarshalText() ([]byte, error) { return []byte(h.text), nil }
func (d delegating) MarshalJSON() ([]byte, error) { return json.Marshal(d.Text) }
func (loop) MarshalJSON() ([]byte, error)         { return []byte(`"\ufffd"`), nil }

func TestOnlyTextThatWouldBeAlteredIsRefused(t *testing.T) {
	const bad = "caf\xe9"
	for _, payload := range []any{
		bad, []namedString{bad}, map[string]int{bad: 1}, hiddenText{bad}, map[hiddenText]int{{bad}: 1}, delegating{bad},
		[]json.RawMessage{[]byte(`"` + bad + `"`)},
		struct {
			Text string `json:",string"`
		}{bad},
	} {
		if data, err := (codec.JSON{}).Marshal(payload); !errors.Is(err, codec.ErrNotUTF8) {
			t.Errorf("%#v became %q, %v", payload, data, err)
		}
	}

	endless := loop{}
	endless["self"] = endless
	for i, payload := range []any{hexText(bad), []byte(bad), struct{ hidden string }{bad}, (*hiddenText)(nil), endless} {
		if _, err := (codec.JSON{}).Marshal([]any{"\uFFFD", json.RawMessage(`"\ufffd"`), payload}); err != nil {
			t.Errorf("payload %d: %v", i, err)
		}
	}
}
