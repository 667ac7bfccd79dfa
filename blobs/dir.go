package blobs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Dir returns the store that keeps each blob as a file in a directory, which the
// first blob creates. Only the owner and the group have access.
func Dir(path string) (Store, error) {
	if path == "" {
		return nil, errors.New("the blob directory has no name")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return dir(absolute), nil
}

type dir string

func (d dir) path(name string) (string, error) {
	if !filepath.IsLocal(name) || name != filepath.Base(name) || name == "." {
		return "", fmt.Errorf("the blob name %.100q is not a plain file name", name)
	}
	return filepath.Join(string(d), name), nil
}

// passingErrors are those of a network file system that is away, and of a machine
// that is short of space or of open files.
var passingErrors = []syscall.Errno{
	syscall.EIO, syscall.ESTALE, syscall.ENOTCONN, syscall.EHOSTDOWN, syscall.ETIMEDOUT,
	syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE,
}

func markPassing(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && slices.Contains(passingErrors, errno) {
		return fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
	}
	return err
}

func (d dir) Put(_ context.Context, name string, data []byte) error {
	return markPassing(d.write(name, data))
}

func (d dir) write(name string, data []byte) error {
	path, err := d.path(name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(d), 0o770); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o660)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close(), d.sync()); err != nil {
		_ = os.Remove(path) // failing that, a sweep takes it
	}
	return err
}

// sync makes a new file's name as durable as its content.
func (d dir) sync() error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	file, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (d dir) Get(_ context.Context, name string) ([]byte, error) {
	path, err := d.path(name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, markPassing(err)
	}
	if _, err := os.Stat(string(d)); err != nil {
		return nil, fmt.Errorf("%w: is the blob directory mounted? %w", adapters.ErrUnreachable, err)
	}
	return nil, fmt.Errorf("%s: %w", path, adapters.ErrNotFound)
}

func (d dir) Delete(_ context.Context, name string) error {
	path, err := d.path(name)
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return markPassing(err)
	}
	return nil
}

func (d dir) List(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		entries, err := os.ReadDir(string(d))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield(Info{}, markPassing(err))
			return
		}
		for _, entry := range entries {
			if !entry.Type().IsRegular() || !strings.HasPrefix(entry.Name(), prefix) {
				continue
			}
			stat, err := entry.Info()
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err = errors.Join(err, ctx.Err()); err != nil {
				yield(Info{}, err)
				return
			}
			if !yield(Info{Name: entry.Name(), Size: stat.Size(), Age: time.Since(stat.ModTime())}, nil) {
				return
			}
		}
	}
}
