package sqlite

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"
)

const (
	wakeSuffix = "-wake"
	wakeSlots  = 256
	stampSize  = 8
)

// notifier wakes waiting claims, in this process and in others. It is a small file
// beside the database. Each queue hashes to a slot there, which gets a new stamp
// after a commit, so that a busy queue does not keep waking the idle ones.
//
// Claims also poll, so a failure here costs only time and is not reported.
type notifier struct {
	database string

	mu      sync.Mutex
	closed  bool
	file    *os.File
	watcher *fsnotify.Watcher
	watched sync.WaitGroup
	stamps  [wakeSlots]uint64        // as last seen
	waiters [wakeSlots]chan struct{} // nil while nobody listens
}

func newNotifier(database string) *notifier { return &notifier{database: database} }

func slotOf(queue string) int { return int(crc32.ChecksumIEEE([]byte(queue)) % wakeSlots) }

// listen returns a channel that closes when the queue may have something new.
func (b *notifier) listen(queue string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.watcher == nil && b.open() {
		b.watch()
	}
	slot := slotOf(queue)
	if b.waiters[slot] == nil {
		b.waiters[slot] = make(chan struct{})
	}
	return b.waiters[slot]
}

func (b *notifier) notify(queues map[string]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for queue := range queues {
		slot, stamp := slotOf(queue), rand.Uint64()
		b.wake(slot, stamp)
		if b.open() {
			_, _ = b.file.WriteAt(binary.LittleEndian.AppendUint64(nil, stamp), int64(slot*stampSize))
		}
	}
}

func (b *notifier) wake(slot int, stamp uint64) {
	b.stamps[slot] = stamp
	if b.waiters[slot] != nil {
		close(b.waiters[slot])
		b.waiters[slot] = nil
	}
}

// open tells whether the file is open. Like SQLite's own side files, it lies
// beside the real database, not beside a link to it, and has the same mode.
func (b *notifier) open() bool {
	if b.file != nil || b.closed {
		return !b.closed
	}
	path, err := filepath.EvalSymlinks(b.database)
	if err != nil {
		return false
	}
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	b.file, err = os.OpenFile(path+wakeSuffix, os.O_CREATE|os.O_RDWR, info.Mode().Perm())
	return err == nil
}

func (b *notifier) watch() {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return
	}
	if err := watcher.Add(b.file.Name()); err != nil {
		_ = watcher.Close()
		return
	}
	b.watcher = watcher
	file := b.file
	b.watched.Go(func() {
		for open := true; open; b.compare(file) {
			select {
			case _, open = <-watcher.Events:
			case _, open = <-watcher.Errors: // events were dropped
			}
		}
	})
}

// compare wakes the listeners of each slot whose stamp has changed.
func (b *notifier) compare(file *os.File) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if file != b.file {
		return // after a reset
	}
	var content [wakeSlots * stampSize]byte
	_, _ = b.file.ReadAt(content[:], 0) // the file ends after the last slot in use
	for slot, seen := range &b.stamps {
		if stamp := binary.LittleEndian.Uint64(content[slot*stampSize:]); stamp != seen {
			b.wake(slot, stamp)
		}
	}
}

// reset lets go of the file, and wakes every listener. The next use opens the file
// that is at the path by then.
func (b *notifier) reset() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for slot := range wakeSlots {
		b.wake(slot, 0)
	}
	if b.watcher != nil {
		err = b.watcher.Close()
	}
	if b.file != nil {
		err = errors.Join(err, b.file.Close())
	}
	b.file, b.watcher = nil, nil
	return err
}

func (b *notifier) close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	defer b.watched.Wait()
	return b.reset()
}
