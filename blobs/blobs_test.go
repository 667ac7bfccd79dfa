package blobs_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func open(t *testing.T, location string) blobs.Store {
	t.Helper()
	store, err := blobs.Open(location)
	expect.NoError(t, err)
	return store
}

func TestEverySpellingOfADirectoryIsTheSameStore(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	expect.NoError(t, open(t, "my blobs").Put(t.Context(), "a", []byte("content")))
	slashed := "/" + strings.TrimPrefix(filepath.ToSlash(root), "/")
	for _, location := range []string{
		filepath.Join(root, "my blobs"), "./my blobs/", "file:my blobs", "file:my%20blobs",
		"file://" + slashed + "/my%20blobs", "FILE://localhost" + slashed + "/my blobs",
	} {
		if got, err := open(t, location).Get(t.Context(), "a"); err != nil || string(got) != "content" {
			t.Errorf("%s: got %q, %v", location, got, err)
		}
	}
}

func TestABadLocationIsRefusedWithItsFix(t *testing.T) {
	for location, want := range map[string]string{
		"":                       "no name",
		"s3://key:secret@bucket": "blobs/s3",
		"file://var/blobs":       "file:///absolute/path",
	} {
		if _, err := blobs.Open(location); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want an error with %q and no password", location, err, want)
		}
	}
}

func TestAMissingDirectoryIsNotAMissingBlob(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "unmounted"))
	if _, err := store.Get(t.Context(), "a"); !errors.Is(err, adapters.ErrUnreachable) || errors.Is(err, adapters.ErrNotFound) {
		t.Errorf("with no directory: %v", err)
	}
	expect.NoError(t, store.Put(t.Context(), "a", nil), store.Delete(t.Context(), "a"), store.Delete(t.Context(), "a"))
	if _, err := store.Get(t.Context(), "a"); !errors.Is(err, adapters.ErrNotFound) {
		t.Errorf("with no blob: %v", err)
	}
}

func TestNoNameLeavesTheDirectory(t *testing.T) {
	root := t.TempDir()
	outside := filepath.Join(root, "outside")
	expect.NoError(t, os.WriteFile(outside, []byte("private"), 0o600), os.Mkdir(filepath.Join(root, "blobs"), 0o700))
	store := open(t, filepath.Join(root, "blobs"))
	for _, name := range []string{"../outside", outside, "..", ".", "", "a/../../outside"} {
		_, err := store.Get(t.Context(), name)
		for _, err := range []error{err, store.Put(t.Context(), name, nil), store.Delete(t.Context(), name)} {
			if err == nil || !strings.Contains(err.Error(), "not a plain file name") {
				t.Errorf("%q: got %v", name, err)
			}
		}
	}
}

func TestASweepTakesOnlyOurOldBlobs(t *testing.T) {
	root := t.TempDir()
	store := open(t, root)
	old, young := blobname.New("q", "old", 0), blobname.New("q", "young", 0)
	inUse, delayed, due := blobname.New("q", "buried", 0), blobname.New("q", "a", 2*time.Hour), blobname.New("q", "b", time.Minute)
	kept := []string{young, inUse, delayed, "notes.txt", blobname.Prefix + "notes", old + ".bak"}
	for _, name := range append([]string{old, due, old + ".unsent"}, kept...) {
		expect.NoError(t, store.Put(t.Context(), name, []byte("12345")))
		if name != young {
			expect.NoError(t, os.Chtimes(filepath.Join(root, name), time.Time{}, time.Now().Add(-25*time.Hour)))
		}
	}
	if _, err := blobs.Sweep(t.Context(), store, 0); err == nil {
		t.Error("a sweep takes an age of zero")
	}

	swept, err := blobs.Sweep(t.Context(), store, 24*time.Hour, inUse)
	expect.NoError(t, err)
	var left []string
	for blob, err := range store.List(t.Context(), "") {
		expect.NoError(t, err)
		left = append(left, blob.Name)
	}
	if slices.Sort(kept); swept != (blobs.Swept{Blobs: 2, Bytes: 10}) || !slices.Equal(left, kept) {
		t.Errorf("swept %+v and left %v, want two blobs swept and %v left", swept, left, kept)
	}
}
