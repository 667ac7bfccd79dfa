package php

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/text/codec"
)

// bytesKey is the only key of a JSON object that stands for a binary string.
const bytesKey = "$base64"

// toJSON keeps the order of keys, and tells floats from integers.
func toJSON(dst []byte, v value) ([]byte, error) {
	switch v := v.(type) {
	case *array:
		return v.toJSON(dst)
	case float64:
		number, ok := floatNumber(v)
		if !ok {
			return nil, fmt.Errorf("JSON has no %s", floatText(v))
		}
		return append(dst, number...), nil
	case string:
		if !utf8.ValidString(v) {
			return toJSON(dst, &array{entries: []entry{{bytesKey, base64.StdEncoding.EncodeToString([]byte(v))}}})
		}
	case nil:
		return append(dst, "null"...), nil
	}
	text, err := codec.JSON{}.Marshal(v)
	return append(dst, text...), err
}

func (a *array) toJSON(dst []byte) (_ []byte, err error) {
	list, brackets := a.isList(), "{}"
	if list {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i, e := range a.entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		if !list {
			key, err := codec.JSON{}.Marshal(e.key)
			if err != nil {
				return nil, fmt.Errorf("JSON cannot have the binary key %.40q", e.key)
			}
			dst = append(append(dst, key...), ':')
		}
		if dst, err = toJSON(dst, e.value); err != nil {
			return nil, err
		}
	}
	return append(dst, brackets[1]), nil
}

func floatNumber(f float64) (_ json.Number, finite bool) {
	text, err := json.Marshal(f)
	if !bytes.ContainsAny(text, ".e") {
		text = append(text, ".0"...)
	}
	return json.Number(text), err == nil
}

func fromJSON(data []byte, depth int) (value, error) {
	if data, err := (codec.JSON{}).Marshal(json.RawMessage(data)); err != nil || len(data) == 0 {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return readJSON(decoder, depth)
}

func readJSON(decoder *json.Decoder, depth int) (value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case json.Number:
		return fromNumber(token)
	case json.Delim:
		return readMembers(decoder, token == '{', depth)
	}
	return token, err
}

func readMembers(decoder *json.Decoder, keyed bool, depth int) (value, error) {
	if depth >= MaxDepth {
		return nil, errTooDeep
	}
	a := &array{}
	for decoder.More() {
		key := strconv.Itoa(len(a.entries))
		if keyed {
			token, _ := decoder.Token() // the text has been checked
			key, _ = token.(string)
		}
		member, err := readJSON(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		a.add(key, member)
	}
	_, err := decoder.Token()
	if text, ok := a.get(bytesKey).(string); ok && len(a.entries) == 1 {
		data, err := base64.StdEncoding.DecodeString(text)
		return string(data), err
	}
	return a, err
}

func fromNumber(n json.Number) (value, error) {
	if strings.ContainsAny(string(n), ".eE") {
		return n.Float64()
	}
	i, err := n.Int64()
	if errors.Is(err, strconv.ErrRange) {
		return nil, errIntegerRange
	}
	return i, err
}

var errIntegerRange = fmt.Errorf("PHP's integers are from %d to %d: send a larger one as a string", int64(math.MinInt64), int64(math.MaxInt64))
