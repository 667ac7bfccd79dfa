package slmq_test

import (
	"crypto/rand"
	"encoding/base64"

	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/queuemanager"
)

func newKey() string {
	key := make([]byte, encryption.KeySize)
	_, _ = rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

func encryptWith(keys ...string) *queuemanager.EncryptConfig {
	return &queuemanager.EncryptConfig{Keys: keys}
}
