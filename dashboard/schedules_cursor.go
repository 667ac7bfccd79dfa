package dashboard

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
)

// cursors turns the name after which a page of schedules starts into a part of its address. Where some
// queues are not shown, the name may be of one of their schedules, and so it is encrypted.
type cursors struct {
	aead cipher.AEAD // nil if every queue is shown
}

func newCursors(secret bool) cursors {
	if !secret {
		return cursors{}
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // none of these can fail with a key of this size
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return cursors{aead}
}

func (c cursors) encode(name string) string {
	if c.aead == nil || name == "" {
		return name
	}
	return base64.RawURLEncoding.EncodeToString(c.aead.Seal(nil, nil, []byte(name), nil))
}

// decode refuses a cursor from before the dashboard was restarted.
func (c cursors) decode(cursor string) (name string, ok bool) {
	if c.aead == nil || cursor == "" {
		return cursor, true
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cursor) // what is left of a damaged one does not open
	plain, err := c.aead.Open(nil, nil, sealed, nil)
	return string(plain), err == nil
}
