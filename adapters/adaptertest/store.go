package adaptertest

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// RunStore tests a store: its records, its tables under trees, unique keys, groups and fair claims, and its
// [adapters.DoneLog] if it is one. The stores that open returns may share a server.
func RunStore(t *testing.T, open func(t *testing.T) adapters.Store) {
	subtests := map[string]func(*testing.T){}
	for name, test := range map[string]func(*store){
		"KeepsValuesUnderAnyKey":     keepsValuesUnderAnyKey,
		"ChecksVersions":             checksVersions,
		"NeverRepeatsAVersion":       neverRepeatsAVersion,
		"CommitsWhollyAndInOrder":    commitsWhollyAndInOrder,
		"TakesLargeBatches":          takesLargeBatches,
		"IsolatesConcurrentWriters":  isolatesConcurrentWriters,
		"ExpiresRecords":             expiresRecords,
		"TakesAChosenVersion":        takesAChosenVersion,
		"FindsWhatIsDue":             findsWhatIsDue,
		"ReplacesAPlaceInAnIndex":    replacesAPlaceInAnIndex,
		"RemembersWhichTasksAreDone": remembersWhichTasksAreDone,
	} {
		subtests[name] = func(t *testing.T) {
			test(&store{checker: checker{t}, Store: open(t), part: uniqueName(), index: uniqueName()})
		}
	}
	for group, tests := range map[string]map[string]func(*twoQueues){
		"Tree": storeTreeTests(), "Unique": storeUniqueTests(), "Signal": storeSignalTests(), "Group": storeGroupTests(),
		"Fair": storeFairTests(), "Census": storeCensusTests(),
	} {
		for name, test := range tests {
			subtests[group+"/"+name] = func(t *testing.T) { test(openTwoQueues(checker{t}, open(t))) }
		}
	}
	runTogether(t, subtests)
}

// store is a partition and an index that are a test's own.
type store struct {
	checker
	adapters.Store
	part, index string
}

func put(name, value string) adapters.Write {
	return adapters.Write{Name: name, Value: []byte(value), Expect: adapters.AnyVersion}
}

func expecting(version int64, w adapters.Write) adapters.Write {
	w.Expect = version
	return w
}

func remove(name string) adapters.Write {
	return adapters.Write{Name: name, Delete: true, Expect: adapters.AnyVersion}
}

func (s *store) txn(writes ...adapters.Write) adapters.Txn {
	return adapters.Txn{Part: s.part, Writes: writes}
}

func (s *store) commit(txns ...adapters.Txn) []error { return s.Commit(s.ctx(), txns) }

func (s *store) write(writes ...adapters.Write) {
	s.Helper()
	s.each("Commit", s.commit(s.txn(writes...)))
}

func (s *store) read(keys ...adapters.Key) []adapters.Record {
	s.Helper()
	records, _, err := s.Get(s.ctx(), keys)
	s.ok("Get", err)
	s.equal("the number of records", len(records), len(keys))
	for i, r := range records {
		s.equal("the key", r.Key, keys[i])
	}
	return records
}

func (s *store) key(name string) adapters.Key { return adapters.Key{Part: s.part, Name: name} }

func (s *store) get(name string) adapters.Record {
	s.Helper()
	return s.read(s.key(name))[0]
}

func (s *store) has(name, value string) {
	s.Helper()
	r := s.get(name)
	s.equal("the value and presence of "+name, []any{string(r.Value), r.Version > 0}, []any{value, true})
}

func (s *store) lacks(name string) {
	s.Helper()
	r := s.get(name)
	s.equal("the value and version of "+name, []any{string(r.Value), r.Version}, []any{"", int64(0)})
}

func keepsValuesUnderAnyKey(s *store) {
	var keys []adapters.Key
	var txns []adapters.Txn
	for i, key := range [][2]string{{"a", "b:c"}, {"a:b", "c"}, {"a", "B:C"}, {"a}:b", "c"}, {"a", "}:b:c"}, {"{}", "{x}"}, {"é 😀\n", "'%*"}, {"a", ""}} {
		keys = append(keys, adapters.Key{Part: s.part + key[0], Name: key[1]})
		txns = append(txns, adapters.Txn{Part: keys[i].Part, Writes: []adapters.Write{expecting(0, put(key[1], strconv.Itoa(i)+string(everyByte())))}})
	}
	s.each("Commit", s.commit(txns...))
	for i, r := range s.read(keys...) {
		s.equal("the value", r.Value, txns[i].Writes[0].Value)
	}
	s.write(put("empty", ""))
	s.has("empty", "")
	s.lacks("other")

	before := time.Now()
	_, now, err := s.Get(s.ctx(), []adapters.Key{s.key("empty")})
	if err != nil || now.Before(before.Add(-clockSlack)) || time.Until(now) > clockSlack {
		s.Errorf("the store's clock says %v (%v), want a time between %v and now", now, err, before)
	}
}

func checksVersions(s *store) {
	conflicts := func(what string, w adapters.Write) {
		s.Helper()
		s.each(what, s.commit(s.txn(w)), adapters.ErrConflict)
	}
	conflicts("replacing what is absent", expecting(1, put("r", "0")))
	s.write(expecting(0, put("r", "1")))
	first := s.get("r").Version
	conflicts("creating what exists", expecting(0, put("r", "2")))
	s.write(expecting(first, put("r", "3")))
	conflicts("replacing an old version", expecting(first, put("r", "4")))
	conflicts("deleting an old version", expecting(first, remove("r")))
	s.has("r", "3")
	s.write(expecting(s.get("r").Version, remove("r")))
	s.lacks("r")
	s.write(remove("r"))
	s.write(expecting(0, remove("r")))
}

func neverRepeatsAVersion(s *store) {
	seen := map[int64]bool{0: true}
	for i := range 20 {
		txns := []adapters.Txn{s.txn(put("r", "same"))}
		if i%3 == 2 {
			txns = []adapters.Txn{s.txn(remove("r")), s.txn(put("r", "same"))}
		}
		s.each("Commit", s.commit(txns...))
		version := s.get("r").Version
		if seen[version] || version < 0 {
			s.Fatalf("got the version %d after %v", version, seen)
		}
		seen[version] = true
	}
}

func commitsWhollyAndInOrder(s *store) {
	s.each("Commit", s.commit(
		s.txn(expecting(0, put("a", "1")), put("b", "1")),
		s.txn(s.indexed("c", 0), remove("b"), expecting(0, put("a", "2"))),
		s.txn(put("a", "3")),
	), nil, adapters.ErrConflict, nil)
	s.has("a", "3")
	s.has("b", "1")
	s.lacks("c")
	s.hasDue(never)
}

func takesLargeBatches(s *store) {
	var keys []adapters.Key
	var writes []adapters.Write
	for i := range 10_000 {
		name := strconv.Itoa(i)
		keys, writes = append(keys, s.key(name)), append(writes, expecting(0, put(name, name)))
	}
	s.write(writes...)
	for _, r := range s.read(keys...) {
		s.equal("the value", string(r.Value), r.Name)
	}
}

func isolatesConcurrentWriters(s *store) {
	const writers, additions = 4, 15
	ctx, keys := s.ctx(), []adapters.Key{s.key("a"), s.key("b")}
	add := func() error {
		records, _, err := s.Get(ctx, keys)
		if err != nil {
			return err
		}
		a, b := string(records[0].Value), string(records[1].Value)
		if a != b {
			return fmt.Errorf("read half of a transaction: %q and %q", a, b)
		}
		return errors.Join(s.Commit(ctx, []adapters.Txn{s.txn(put("b", b+"+"), expecting(records[0].Version, put("a", a+"+")))})...)
	}
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for added := 0; added < additions; {
				if err := add(); err == nil {
					added++
				} else if !errors.Is(err, adapters.ErrConflict) {
					s.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	s.equal("the additions", len(s.get("a").Value), writers*additions)
}

func remembersWhichTasksAreDone(s *store) {
	log, ok := s.Store.(adapters.DoneLog)
	s.needs(ok, "a done log")
	for range 2 {
		s.ok("Log", log.Log(s.ctx(), s.part, []string{"a", "c"}))
	}
	for queue, want := range map[string][]bool{s.part: {true, false, true}, s.part + "-2": {false, false, false}} {
		got, err := log.Logged(s.ctx(), queue, []string{"a", "b", "c"})
		s.ok("Logged", err)
		s.equal("the log of "+queue, got, want)
	}
}
