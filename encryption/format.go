package encryption

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"
)

// A sealed value is:
//
//	the mark, and one byte of version
//	the length of the encrypted data key, in two bytes, big-endian
//	the encrypted data key
//	a nonce of 12 bytes, the ciphertext, and a tag of 16 bytes
//
// A queue's own key encrypts a data key into the form of the last line.
const (
	mark    = "\xffslmq\xfe" // no UTF-8 text starts so
	version = 1

	maxEncryptedKey = 8 << 10
)

// KeySize is the length of a key in bytes.
const KeySize = 32

// IsSealed tells whether a value starts as a sealed one does.
func IsSealed(value []byte) bool { return bytes.HasPrefix(value, []byte(mark)) }

// DataKey seals values. It is safe for concurrent use.
type DataKey struct {
	gcm    gcm
	header []byte // all that comes before the nonce
}

func newDataKey(key, encrypted []byte) (*DataKey, error) {
	if len(encrypted) == 0 || len(encrypted) > maxEncryptedKey {
		return nil, fmt.Errorf("%w: the KMS has encrypted a data key into %d bytes; it must be from 1 to %d",
			ErrNoKey, len(encrypted), maxEncryptedKey)
	}
	aead, err := newGCM(key)
	if err != nil {
		return nil, fmt.Errorf("%w: the decrypted data key: %w", ErrNoKey, err)
	}
	header := binary.BigEndian.AppendUint16(append([]byte(mark), version), uint16(len(encrypted)))
	return &DataKey{gcm: aead, header: append(header, encrypted...)}, nil
}

// Seal returns the value encrypted, in memory of its own.
func (k *DataKey) Seal(value []byte) []byte {
	sealed := make([]byte, 0, len(k.header)+len(value)+k.gcm.aead.Overhead())
	return k.gcm.seal(append(sealed, k.header...), value)
}

// split returns the two parts of a sealed value.
func split(sealed []byte) (encryptedKey, ciphertext []byte, err error) {
	rest, marked := bytes.CutPrefix(sealed, []byte(mark))
	if !marked || len(rest) < 3 {
		return nil, nil, ErrDamaged
	}
	if rest[0] > version {
		return nil, nil, fmt.Errorf("%w: it was sealed in version %d of the format, and this slmq reads %d; upgrade it",
			ErrNoKey, rest[0], version)
	}
	length, parts := int(binary.BigEndian.Uint16(rest[1:])), rest[3:]
	if rest[0] != version || length == 0 || length > min(len(parts), maxEncryptedKey) {
		return nil, nil, ErrDamaged
	}
	return parts[:length], parts[length:], nil
}

// gcm is AES-256-GCM with a random nonce in front of each ciphertext.
type gcm struct{ aead cipher.AEAD }

func newGCM(key []byte) (gcm, error) {
	if len(key) != KeySize {
		return gcm{}, fmt.Errorf("it has %d bytes, and a key has %d", len(key), KeySize)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return gcm{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return gcm{aead}, err
}

func (g gcm) seal(dst, value []byte) []byte { return g.aead.Seal(dst, nil, value, nil) }

func (g gcm) open(ciphertext []byte) ([]byte, error) {
	value, err := g.aead.Open(nil, nil, ciphertext, nil)
	if err != nil {
		return nil, ErrDamaged
	}
	return value, nil
}
