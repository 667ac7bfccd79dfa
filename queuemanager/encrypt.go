package queuemanager

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
)

// EncryptConfig has a queue's payloads and results sealed wherever they are stored.
type EncryptConfig struct {
	// Keys have 32 bytes each, in base64. The first seals, and all open. Empty ones are left out.
	Keys []string `yaml:"keys"`

	// KMS names one of [Options.KMS], which then seals in place of the first key.
	KMS string `yaml:"kms"`
}

const howToMakeAKey = `make one with "openssl rand -base64 32"`

// addKeyring lets a program do without the keys. It then opens nothing, and can neither push nor work.
func (m *Manager) addKeyring(q *queue) error {
	config := q.config.Encrypt
	if config == nil {
		return nil
	}
	if q.Format != nil {
		return adapters.Unsupported(`the programs that read the format %q cannot decrypt; remove "encrypt" or "format"`, q.config.Format)
	}
	keys, err := decodeKeys(config.Keys)
	if err != nil {
		return fmt.Errorf("encrypt: %w; %s", err, howToMakeAKey)
	}
	var kms encryption.KMS
	if config.KMS != "" {
		kms, err = findPlugin("KMS", config.KMS, m.options.KMS, encryption.KMS.Name)
	}
	switch {
	case err != nil && !m.options.Inspecting:
		return fmt.Errorf("encrypt: %w (an application registers its KMS)", err)
	case err != nil:
		keys = nil // one of them would seal, where the KMS should
	}
	q.Keyring, err = encryption.NewKeyring(kms, keys...)
	return err
}

// urlSafe turns the alphabet of URLs into base64's usual one.
var urlSafe = strings.NewReplacer("-", "+", "_", "/")

// decodeKeys never quotes a key in an error.
func decodeKeys(texts []string) (keys [][]byte, _ error) {
	for i, text := range texts {
		text = strings.TrimRight(strings.TrimSpace(text), "=")
		key, err := base64.RawStdEncoding.DecodeString(urlSafe.Replace(text))
		switch {
		case text == "":
		case err != nil:
			return nil, fmt.Errorf("key %d is not base64", i+1)
		case len(key) != encryption.KeySize:
			return nil, fmt.Errorf("key %d has %d bytes in base64, and a key has %d", i+1, len(key), encryption.KeySize)
		default:
			keys = append(keys, key)
		}
	}
	return keys, nil
}
