package encryption_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func key(n byte) []byte { return bytes.Repeat([]byte{n}, encryption.KeySize) }

func keyring(t expect.T, kms encryption.KMS, keys ...[]byte) *encryption.Keyring {
	t.Helper()
	k, err := encryption.NewKeyring(kms, keys...)
	expect.NoError(t, err)
	return k
}

func seal(t expect.T, k *encryption.Keyring, value []byte) []byte {
	t.Helper()
	dataKey, err := k.DataKey(context.Background())
	expect.NoError(t, err)
	return dataKey.Seal(value)
}

func TestAValueOpensExactlyWhereItsKeyIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfN(rapid.Map(rapid.ByteMax(4), key), 1, 3)
		writer, reader := keys.Draw(t, "the writer's keys"), keys.Draw(t, "the reader's keys")
		value := rapid.SliceOf(rapid.Byte()).Draw(t, "value")
		sealed := seal(t, keyring(t, nil, writer...), value)
		expect.Equal(t, "the overhead", len(sealed)-len(value), 97)

		opened, err := keyring(t, nil, reader...).Open(context.Background(), sealed)
		if slices.ContainsFunc(reader, func(k []byte) bool { return bytes.Equal(k, writer[0]) }) {
			expect.NoError(t, err)
			expect.Equal(t, "the value", string(opened), string(value))
		} else {
			expect.ErrorIs(t, err, encryption.ErrNoKey)
		}
	})
}

func TestNoChangedValueOpens(t *testing.T) {
	k := keyring(t, nil, key(1))
	sealed := seal(t, k, []byte("secret"))
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		for _, value := range [][]byte{changed, sealed[:i]} {
			if opened, err := k.Open(t.Context(), value); err == nil {
				t.Errorf("%q opens as %q", value, opened)
			}
		}
	}
	_, err := k.Open(t.Context(), sealed[:len(sealed)-1])
	expect.ErrorIs(t, err, encryption.ErrDamaged)
}

func TestEqualValuesSealDifferently(t *testing.T) {
	k := keyring(t, nil, key(1))
	if bytes.Equal(seal(t, k, []byte("yes")), seal(t, k, []byte("yes"))) {
		t.Error("two ciphertexts are equal")
	}
}

// sealedByVersion1 was made by another implementation of AES-GCM, from the format's description.
const sealedByVersion1 = "/3NsbXH+AQA87GJp756rrfVsTozh4fG4/2vu1lzCf5ACkmyDyIV7+yn7urhWKjHCDHA5deM/wSH/E08x" +
	"E5yH8mipi3SL6ybtmZVsjE9+JrbtE4wWyyyrH8qcxZ+RfJX6ThsV+ib0C0nWYLzGULQcTOiDn4IKigoeWA=="

func TestOpensVersion1AndSparesANewerOne(t *testing.T) {
	sealed, err := base64.StdEncoding.DecodeString(sealedByVersion1)
	expect.NoError(t, err)
	opened, err := keyring(t, nil, key(1)).Open(t.Context(), sealed)
	expect.NoError(t, err)
	expect.Equal(t, "the value", string(opened), `{"to":"ann@example.com"}`)

	sealed[6] = 2
	_, err = keyring(t, nil, key(1)).Open(t.Context(), sealed)
	expect.ErrorIs(t, err, encryption.ErrNoKey)
	expect.ErrorContains(t, err, "upgrade")
}

func FuzzOpen(f *testing.F) {
	k := keyring(f, nil, key(1))
	f.Add(seal(f, k, []byte("secret")))
	f.Add([]byte("\xffslmq\xfe\x01\xff\xff"))
	f.Fuzz(func(t *testing.T, sealed []byte) {
		opened, err := k.Open(t.Context(), sealed)
		if err == nil && string(opened) != "secret" {
			t.Errorf("%q opens as %q", sealed, opened)
		}
		if err != nil && !errors.Is(err, encryption.ErrDamaged) && !errors.Is(err, encryption.ErrNoKey) {
			t.Errorf("%q: %v", sealed, err)
		}
	})
}

// countingKMS "encrypts" by reversing, and takes a second for it.
type countingKMS struct {
	calls        atomic.Int64
	down, silent atomic.Bool
}

func (*countingKMS) Name() string { return "counting" }

func (k *countingKMS) Encrypt(ctx context.Context, dataKey []byte) ([]byte, error) {
	k.calls.Add(1)
	if k.silent.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	time.Sleep(time.Second)
	if k.down.Load() {
		return nil, errors.New("service unavailable")
	}
	reversed := bytes.Clone(dataKey)
	slices.Reverse(reversed)
	return reversed, nil
}

func (k *countingKMS) Decrypt(ctx context.Context, encrypted []byte) ([]byte, error) {
	return k.Encrypt(ctx, encrypted)
}

func TestAPanicOfTheKMSIsAnError(t *testing.T) {
	_, err := keyring(t, (*countingKMS)(nil)).DataKey(t.Context())
	expect.ErrorIs(t, err, encryption.ErrNoKey)
	expect.ErrorContains(t, err, "panicked")
}

func TestAKMSIsCalledOnceForEachDataKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kms := &countingKMS{}
		writer, reader := keyring(t, kms, key(1)), keyring(t, kms)
		roundTrips := func() {
			var all sync.WaitGroup
			for range 100 {
				all.Go(func() {
					opened, err := reader.Open(t.Context(), seal(t, writer, []byte("secret")))
					expect.NoError(t, err)
					expect.Equal(t, "the value", string(opened), "secret")
				})
			}
			all.Wait()
		}
		roundTrips()
		roundTrips()
		expect.Equal(t, "the calls", kms.calls.Load(), 2)
		time.Sleep(6 * time.Minute)
		roundTrips()
		expect.Equal(t, "the calls with a new data key", kms.calls.Load(), 4)

		_, err := writer.Open(t.Context(), seal(t, keyring(t, nil, key(1)), []byte("from before the KMS")))
		expect.NoError(t, err)
		expect.Equal(t, "the calls for a key of the queue's own", kms.calls.Load(), 4)
	})
}

func TestAnOutageOfTheKMSPassesAndIsNotHammered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kms := &countingKMS{}
		sealed, reader := seal(t, keyring(t, kms), []byte("secret")), keyring(t, kms)
		for _, fault := range []*atomic.Bool{&kms.down, &kms.silent} {
			kms.calls.Store(0)
			fault.Store(true)
			for range 100 {
				_, err := reader.Open(t.Context(), sealed)
				expect.ErrorIs(t, err, encryption.ErrNoKey)
				expect.ErrorIs(t, err, adapters.ErrNotSent)
				synctest.Wait()
			}
			expect.Equal(t, "the calls", kms.calls.Load(), 1)
			fault.Store(false)
			time.Sleep(2 * time.Second)
		}
		_, err := reader.Open(t.Context(), sealed)
		expect.NoError(t, err)
	})
}

func TestACallerWhoGivesUpFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := keyring(t, &countingKMS{})
		brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := k.DataKey(brief)
		expect.ErrorIs(t, err, context.DeadlineExceeded)
		seal(t, k, nil)
	})
}

func BenchmarkSealAndOpen(b *testing.B) {
	k, value := keyring(b, nil, key(1)), make([]byte, 100)
	for b.Loop() {
		dataKey, _ := k.DataKey(b.Context())
		if _, err := k.Open(b.Context(), dataKey.Seal(value)); err != nil {
			b.Fatal(err)
		}
	}
}
