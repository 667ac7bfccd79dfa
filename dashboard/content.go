package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

// How much of a payload or a result is shown.
const (
	maxText    = 64 << 10
	maxHex     = 256
	maxNesting = 32 // indented JSON grows with the square of its depth

	// largePayload is the size beyond which a payload is not decoded, and its page updates less often.
	largePayload = 1 << 20
)

// content is a payload or a result, fit to be shown.
type content struct {
	Kind, Size, Text string
	Cut              bool
	Download         string
}

// describePayload turns the payload of another framework's format into JSON, if it can.
func describePayload(format adapters.Format, payload []byte, download string) content {
	readable := payload
	if len(payload) <= largePayload {
		readable = jsonview.Readable(format, payload)
	}
	c := describe(readable, download)
	if !bytes.Equal(readable, payload) {
		c.Kind, c.Size = "decoded to JSON", humanize.IBytes(uint64(len(payload)))
	}
	return c
}

func describe(data []byte, download string) content {
	c := content{Size: humanize.IBytes(uint64(len(data))), Download: download}
	var indented bytes.Buffer
	switch {
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		c.Kind, c.Text, c.Cut = "binary", hex.Dump(data[:min(len(data), maxHex)]), len(data) > maxHex
	case len(data) <= maxText && isShallow(data) && json.Indent(&indented, data, "", "  ") == nil:
		c.Kind, c.Text = "JSON", indented.String() // only white space changes, so numbers keep their digits
	default:
		c.Kind, c.Text, c.Cut = "text", strings.ToValidUTF8(string(data[:min(len(data), maxText)]), ""), len(data) > maxText
	}
	return c
}

func isShallow(data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for depth := 0; depth <= maxNesting; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return true
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return false
}
