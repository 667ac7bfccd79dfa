package offload

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
)

// A reference is a blob's name, this, and the checksum of its content.
const separator = ".sha256-"

// loadTimeout allows for the largest payload at a megabyte a second. A lease is
// renewed during a load, so nothing else would end one that hangs.
const loadTimeout = 5 * time.Minute

func newReference(name string, payload []byte) string {
	return name + separator + checksum(payload)
}

// parseReference trusts nothing: anyone who can write to the broker can write a
// reference.
func parseReference(reference string) (name, sum string, err error) {
	name, sum, _ = strings.Cut(reference, separator)
	if !blobname.Valid(name) || len(sum) != hex.EncodedLen(sha256.Size) {
		return "", "", fmt.Errorf("offloaded payload %w: %.200q is not a reference that this version of slmq writes", adapters.ErrNotFound, reference)
	}
	return name, sum, nil
}

func checksum(payload []byte) string {
	sum := sha256.Sum256(payload)
	return hex.EncodeToString(sum[:])
}

// load fails with [adapters.ErrNotFound] if trying again cannot help.
func (d *driver) load(ctx context.Context, reference string) ([]byte, error) {
	name, sum, err := parseReference(reference)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	payload, err := d.store.Get(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("offloaded payload: %w", err)
	}
	if checksum(payload) != sum {
		return nil, fmt.Errorf("offloaded payload %w: the blob %s does not match its checksum", adapters.ErrNotFound, name)
	}
	return payload, nil
}
