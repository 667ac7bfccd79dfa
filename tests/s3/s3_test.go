package s3_test

import (
	"bytes"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/blobs/s3"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

func serve(t *testing.T, options ...s3mem.Option) (*httptest.Server, *s3mem.Backend) {
	backend := s3mem.New(options...)
	expect.NoError(t, backend.CreateBucket("bucket"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	t.Cleanup(server.Close)
	return server, backend
}

func open(t *testing.T, server *httptest.Server, location string) blobs.Store {
	store, err := blobs.Open("s3://"+location+"?endpoint="+server.URL, s3.Plugin{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, store.(io.Closer).Close()) })
	return store
}

func TestABlobComesBackUntilItIsDeleted(t *testing.T) {
	server, backend := serve(t)
	store := open(t, server, "bucket/pay/loads/")
	large := make([]byte, 20<<20)
	_, _ = rand.Read(large)
	for name, data := range map[string][]byte{"empty": nil, "large": large} {
		expect.NoError(t, store.Put(t.Context(), name, data))
		_, err := backend.HeadObject("bucket", "pay/loads/"+name)
		expect.NoError(t, err)
		if got, err := store.Get(t.Context(), name); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("%s: got %d bytes, %v", name, len(got), err)
		}
		expect.NoError(t, store.Delete(t.Context(), name), store.Delete(t.Context(), name))
		if _, err := store.Get(t.Context(), name); !errors.Is(err, adapters.ErrNotFound) {
			t.Fatalf("%s after its deletion: %v", name, err)
		}
	}
}

func TestAnotherServiceGetsAPlainUploadOverHTTPS(t *testing.T) {
	requests := make(chan http.Header, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Header.Set("Body", string(body))
		requests <- r.Header
	}))
	t.Cleanup(server.Close)
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	expect.NoError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)

	expect.NoError(t, open(t, server, "bucket").Put(t.Context(), "a", []byte("abc")))
	got := <-requests
	for name, want := range map[string]string{
		"Body": "abc", "Content-Encoding": "", "X-Amz-Trailer": "", "X-Amz-Checksum-Crc32": "",
		"Content-MD5": "kAFQmDzST7DWlj99KOF/cg==",
	} {
		if got.Get(name) != want {
			t.Errorf("%s: got %q, want %q", name, got.Get(name), want)
		}
	}
}

func TestOnlyAMissingBlobIsNotFound(t *testing.T) {
	server, _ := serve(t)
	_, err := open(t, server, "mistyped").Get(t.Context(), "a")
	if err == nil || errors.Is(err, adapters.ErrNotFound) {
		t.Errorf("with no bucket: %v", err)
	}
	server.Close()
	_, err = open(t, server, "bucket").Get(t.Context(), "a")
	if !errors.Is(err, adapters.ErrUnreachable) || errors.Is(err, adapters.ErrNotFound) {
		t.Errorf("with no server: %v", err)
	}
}

func TestASweepReadsEveryPageAndKeepsToItsPrefix(t *testing.T) {
	clock := gofakes3.FixedTimeSource(time.Now().Add(-48 * time.Hour))
	server, backend := serve(t, s3mem.WithTimeSource(clock))
	put := func(key string) string {
		_, err := backend.PutObject("bucket", key, map[string]string{}, strings.NewReader("x"), 1, nil)
		expect.NoError(t, err)
		return key
	}
	for i := range 1005 {
		put("ours/" + blobname.New("q", fmt.Sprint(i), 0))
	}
	kept := []string{put("ours/notes"), put("ours-too/" + blobname.New("q", "a", 0)), put("ours/deeper/" + blobname.New("q", "a", 0))}
	clock.Advance(47 * time.Hour)
	kept = append(kept, put("ours/"+blobname.New("q", "young", 0)))

	swept, err := blobs.Sweep(t.Context(), open(t, server, "bucket/ours"), 24*time.Hour)
	if err != nil || swept != (blobs.Swept{Blobs: 1005, Bytes: 1005}) {
		t.Fatalf("swept %+v, %v", swept, err)
	}
	for _, key := range kept {
		_, err := backend.HeadObject("bucket", key)
		expect.NoError(t, err)
	}
}

func TestABadURLIsRefusedWithItsFix(t *testing.T) {
	for url, want := range map[string]string{
		"s3:///payloads":         "names no bucket",
		"s3://bucket":            "set AWS_REGION",
		"s3://bucket?regoin=x":   "the options are region, endpoint",
		"s3://key:secret@bucket": "AWS_ACCESS_KEY_ID",
	} {
		if _, err := (s3.Plugin{}).Open(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want an error with %q and no password", url, err, want)
		}
	}
}
