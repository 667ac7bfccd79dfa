// Package encryption seals payloads and results with AES-256-GCM. A queue's "encrypt" setting turns it on,
// and an application needs this package only to bring a [KMS].
//
// It is envelope encryption. A process makes a random data key, seals with it for a few minutes, and stores it
// beside each value, encrypted by the queue's own key or by the KMS. So a KMS is called for each data key and not
// for each task, and no key seals so much that its random nonces might repeat.
package encryption

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

// KMS encrypts data keys with a key that stays in a key management service. It is safe
// for concurrent use, and obeys contexts. Any error of it counts as an outage.
type KMS interface {
	// Name is what a queue's "encrypt: {kms: NAME}" calls it.
	Name() string

	// Encrypt is given 32 bytes, and returns at most 8 KiB.
	Encrypt(ctx context.Context, dataKey []byte) ([]byte, error)

	Decrypt(ctx context.Context, encrypted []byte) ([]byte, error)
}

var (
	// ErrNoKey means that this process lacks the key for a value, or that its KMS has failed.
	// The latter is also [adapters.ErrUnreachable].
	ErrNoKey = errors.New("no encryption key")

	// ErrDamaged means that a sealed value has been cut short or changed.
	ErrDamaged = errors.New("the encrypted data is damaged")
)

// Keyring has the keys of one queue. It is safe for concurrent use. A nil one opens nothing.
type Keyring struct {
	kms     KMS
	keys    []gcm
	sealing cache // has one key, under the empty name
	opening cache
}

// NewKeyring returns a keyring whose keys have [KeySize] bytes each. The KMS seals, or if it is nil the first
// key; all of them open.
func NewKeyring(kms KMS, keys ...[]byte) (*Keyring, error) {
	k := &Keyring{kms: kms}
	for i, key := range keys {
		aead, err := newGCM(key)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		k.keys = append(k.keys, aead)
	}
	return k, nil
}

// HasKeys tells whether the keyring has any key, or a KMS.
func (k *Keyring) HasKeys() bool { return k != nil && (k.kms != nil || len(k.keys) > 0) }

// DataKey returns the key to seal with now.
func (k *Keyring) DataKey(ctx context.Context) (*DataKey, error) {
	return k.sealing.get(ctx, nil, k.newDataKey)
}

// Open undoes [DataKey.Seal]. It fails with [ErrNoKey] or [ErrDamaged].
func (k *Keyring) Open(ctx context.Context, sealed []byte) ([]byte, error) {
	if k == nil {
		return nil, fmt.Errorf(`%w: the queue has no "encrypt" setting here`, ErrNoKey)
	}
	encryptedKey, ciphertext, err := split(sealed)
	if err != nil {
		return nil, err
	}
	key, err := k.opening.get(ctx, encryptedKey, k.decryptDataKey)
	if err != nil {
		return nil, err
	}
	return key.gcm.open(ciphertext)
}

func (k *Keyring) newDataKey(ctx context.Context, _ []byte) (*DataKey, error) {
	key := make([]byte, KeySize)
	rand.Read(key)
	switch {
	case k.kms != nil:
		encrypted, err := k.kms.Encrypt(ctx, key)
		if err != nil {
			return nil, k.outage(err)
		}
		return newDataKey(key, encrypted)
	case len(k.keys) > 0:
		return newDataKey(key, k.keys[0].seal(nil, key))
	}
	return nil, fmt.Errorf(`%w: the queue's "encrypt" has no "keys" and no "kms" here`, ErrNoKey)
}

func (k *Keyring) decryptDataKey(ctx context.Context, encrypted []byte) (*DataKey, error) {
	for _, own := range k.keys {
		if key, err := own.open(encrypted); err == nil {
			return newDataKey(key, encrypted)
		}
	}
	if k.kms == nil {
		return nil, fmt.Errorf(`%w: it was sealed with a key that the queue's "encrypt" lacks here`, ErrNoKey)
	}
	key, err := k.kms.Decrypt(ctx, encrypted)
	if err != nil {
		return nil, k.outage(err)
	}
	return newDataKey(key, encrypted)
}

func (k *Keyring) outage(err error) error {
	return adapters.Unavailable(fmt.Errorf("%w: KMS %q: %w", ErrNoKey, k.kms.Name(), err))
}
