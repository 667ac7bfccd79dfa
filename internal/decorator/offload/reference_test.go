package offload

import (
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
)

func FuzzParseReference(f *testing.F) {
	valid := newReference(blobname.New("queue", "id", 0), nil)
	f.Add(valid)
	f.Add("../" + valid)
	f.Add(strings.Replace(valid, separator, "\n/.."+separator, 1))
	f.Fuzz(func(t *testing.T, reference string) {
		name, sum, err := parseReference(reference)
		if err == nil && (strings.ContainsAny(name, "/\\.:\n") || !strings.HasPrefix(name, blobname.Prefix) || name+separator+sum != reference) {
			t.Fatalf("%q names the blob %q", reference, name)
		}
	})
}
