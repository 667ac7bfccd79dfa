package codec

import (
	"bytes"
	"encoding/json"
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Payloads are read by the rules of encoding/json, but by its second version,
// which is several times as fast on long strings.
var reading = jsonv2.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(jsonv2.UnmarshalFromFunc(readAny), jsonv2.UnmarshalFunc(readNumber))),
)

// Unmarshal implements [adapters.Codec]. A number that goes into an interface
// becomes a json.Number, which keeps all its digits.
func (JSON) Unmarshal(data []byte, payload any) error {
	if raw, ok := payload.(*[]byte); ok {
		*raw = bytes.Clone(data) // the job may change it, and a retry needs the original
		return nil
	}
	if len(data) == 0 {
		return nil
	}
	return jsonv2.Unmarshal(data, payload, reading)
}

func readAny(decoder *jsontext.Decoder, value *any) error {
	if decoder.PeekKind() != '0' {
		return errors.ErrUnsupported // the library reads it
	}
	digits, err := decoder.ReadValue()
	*value = json.Number(digits)
	return err
}

func readNumber(data []byte, number *json.Number) error { return json.Unmarshal(data, number) }
