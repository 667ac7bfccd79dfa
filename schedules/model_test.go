package schedules_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// modelSchedule is a stored schedule, with its times in minutes since midnight.
type modelSchedule struct {
	every, after int
	due          int // a tick that is yet to be pushed, or zero
	paused       bool
}

func (s *modelSchedule) catchUp(now int) {
	if tick := now / s.every * s.every; tick > s.after && !s.paused {
		s.due, s.after = tick, tick
	}
}

// simulation makes random changes to three processes and to a model.
type simulation struct {
	*world
	random    *rand.Rand
	processes []*process
	model     map[string]*modelSchedule
	ticks     []string
}

func (s *simulation) minutes() int  { return int(s.now().Sub(s.midnight).Minutes()) }
func (s *simulation) any() *process { return s.processes[s.random.IntN(len(s.processes))] }

func (s *simulation) change() {
	ctx, name, now := s.t.Context(), fmt.Sprint("s", s.random.IntN(4)), s.minutes()
	m, action := s.model[name], s.random.IntN(7)
	var want, err error
	if m == nil && action < 3 {
		want, m = slmq.ErrNotFound, &modelSchedule{}
	}
	switch action {
	case 0:
		err = s.any().Remove(ctx, name)
		delete(s.model, name)
	case 1:
		err = s.any().Pause(ctx, name)
		m.paused, m.due = true, 0
	case 2:
		err = s.any().Resume(ctx, name)
		if m.paused {
			m.paused, m.after = false, now
		}
	default:
		every, schedule := 30<<s.random.IntN(3), hourly(name)
		schedule.Every, schedule.Queue = time.Duration(every)*time.Minute, []string{"a", "b"}[s.random.IntN(2)]
		err = s.any().Put(ctx, schedule)
		if m == nil {
			s.model[name] = &modelSchedule{every: every, after: now}
		} else if m.every != every {
			m.catchUp(now)
			m.every, m.after = every, now
		}
	}
	if !errors.Is(err, want) {
		s.t.Fatalf("action %d on %s: got %v, want %v", action, name, err, want)
	}
}

// tick has all processes tick at once, sometimes after one has died in the middle.
func (s *simulation) tick() {
	before := len(s.ticks)
	for name, m := range s.model {
		m.catchUp(s.minutes())
		if m.due != 0 {
			s.ticks, m.due = append(s.ticks, fmt.Sprint(name, " ", m.due)), 0
		}
	}
	if crash := s.random.IntN(4); len(s.ticks) > before && (crash == claiming || crash == recording) {
		s.any().crashAt(crash)
		s.advance(2 * time.Minute) // the leases end
		defer s.advance(-2 * time.Minute)
	}
	expect.NoError(s.t, together(s.processes, func(_ int, p *process) error {
		_, err := p.TickDue(s.t.Context())
		return err
	}))
	s.expectTicks(s.ticks...)
}

func (s *simulation) compareList() {
	var got, want []string
	states, err := s.any().States(s.t.Context())
	expect.NoError(s.t, err)
	for _, state := range states {
		got = append(got, fmt.Sprint(state.Name, state.Every, state.Paused, state.Next, state.Error))
	}
	for _, name := range slices.Sorted(maps.Keys(s.model)) {
		m, next := s.model[name], time.Time{}
		if !m.paused {
			next = s.midnight.Add(time.Duration((s.minutes()/m.every+1)*m.every) * time.Minute)
		}
		want = append(want, fmt.Sprint(name, time.Duration(m.every)*time.Minute, m.paused, next, ""))
	}
	expect.Equal(s.t, "the list", got, want)
}

// runAll has workers run the tasks, and expects one for each tick.
func (s *simulation) runAll() {
	var mu sync.Mutex
	ran := map[string]string{} // by the task's id
	job := rig.Job(func(ctx context.Context, _ int) error {
		run := slmq.Current(ctx)
		tick, _ := schedules.Tick(ctx)
		mu.Lock()
		defer mu.Unlock()
		ran[run.ID()] = fmt.Sprint(run.Metadata()["name"], " ", int(tick.Sub(s.midnight).Minutes()))
		return nil
	})
	worker := s.any().Start(job, "a", "b")
	expect.Eventually(s.t, "every tick has run", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(ran) >= len(s.ticks)
	})
	expect.NoError(s.t, worker.Shutdown(s.t.Context()))
	expect.Equal(s.t, "what ran", slices.Sorted(maps.Values(ran)), slices.Sorted(slices.Values(s.ticks)))
}

func TestStoredSchedulesFollowAModelUnderChangesAndCrashes(t *testing.T) {
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seed := rand.Uint64()
			t.Log("seed", seed)
			w := newWorld(t, deploy(t))
			s := &simulation{world: w, random: rand.New(rand.NewPCG(seed, 0)), model: map[string]*modelSchedule{}}
			s.processes = []*process{w.open(), w.open(), w.open()}
			rounds := testapp.Scale(25, 100)
			if name == "sqs" {
				rounds = 0 // its emulator is slow
			}
			for round := 0; round < rounds || len(s.ticks) < 10; round++ {
				for range 2 {
					s.advance(time.Duration(1+s.random.IntN(5)) * 10 * time.Minute)
					s.change()
				}
				s.tick()
				s.compareList()
			}
			s.runAll()
		})
	}
}
