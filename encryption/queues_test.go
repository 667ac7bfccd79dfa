package encryption_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func randomKey() []byte {
	key := make([]byte, encryption.KeySize)
	rand.Read(key)
	return key
}

func newKey() string { return base64.StdEncoding.EncodeToString(randomKey()) }

func encryptWith(keys ...string) *queuemanager.EncryptConfig {
	return &queuemanager.EncryptConfig{Keys: keys}
}

// fleet makes the processes of one installation, each with its own setting.
type fleet struct {
	t       *testing.T
	url     string
	options queuemanager.Options
}

// inMemory runs a test on a false clock.
func inMemory(t *testing.T, test func(*testing.T, fleet)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, fleet{t: t, options: queuemanager.Options{Adapters: []adapters.Adapter{&rig.Faulty{}}}})
	})
}

func (f fleet) process(encrypt *queuemanager.EncryptConfig) *rig.Rig {
	config := queuemanager.Config{URL: f.url, Defaults: queuemanager.QueueConfig{Encrypt: encrypt, Concurrency: 1}}
	return rig.New(f.t, config, f.options)
}

// runs works the queue for a time, and spells each run of the job as payload:attempt.
func (f fleet) runs(r *rig.Rig, d time.Duration) string {
	var runs []string
	worker := r.Start(rig.Job(func(ctx context.Context, n int) error {
		runs = append(runs, fmt.Sprint(n, ":", slmq.Current(ctx).Attempt()))
		return nil
	}, slmq.Attempts(1)), "q")
	time.Sleep(d)
	expect.NoError(f.t, worker.Shutdown(f.t.Context()))
	return strings.Join(runs, " ")
}

func (f fleet) push(r *rig.Rig, n int, options ...slmq.Option) string {
	id, err := r.Pusher().Queue("q").Push(f.t.Context(), "job", n, options...)
	expect.NoError(f.t, err)
	return id
}

func TestTasksFromBeforeAndUnderEachKeyRun(t *testing.T) {
	inMemory(t, func(t *testing.T, f fleet) {
		older, newer := newKey(), newKey()
		f.push(f.process(nil), 1)
		f.push(f.process(encryptWith(older)), 2)
		f.push(f.process(encryptWith(newer, older)), 3)
		expect.Equal(t, "the runs", f.runs(f.process(encryptWith(older, newer)), time.Second), "1:1 2:1 3:1")

		f.push(f.process(encryptWith(newer, older)), 4)
		expect.Equal(t, "the runs without the older key", f.runs(f.process(encryptWith(newer)), time.Second), "4:1")
	})
}

func TestAMissingKeyUsesNoAttempt(t *testing.T) {
	for name, lacking := range map[string]*queuemanager.EncryptConfig{"another key": encryptWith(newKey()), "no setting": nil} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, f fleet) {
				right := f.process(encryptWith(newKey()))
				f.push(right, 1)
				wrong := f.process(lacking)
				expect.Equal(t, "the runs without the key", f.runs(wrong, time.Hour), "")
				expect.Equal(t, "the runs with it", f.runs(right, time.Hour), "1:1")

				if warnings := fmt.Sprint(wrong.Logs.All()); !strings.Contains(warnings, "encrypt") {
					t.Errorf("the log does not name the cause: %.500s", warnings)
				}
			})
		})
	}
}

func TestAnOutageOfTheKMSUsesNoAttempt(t *testing.T) {
	inMemory(t, func(t *testing.T, f fleet) {
		kms, encrypt := &countingKMS{}, &queuemanager.EncryptConfig{KMS: "counting"}
		f.options.KMS = []encryption.KMS{kms}
		f.push(f.process(encrypt), 1)

		kms.down.Store(true)
		_, err := f.process(encrypt).Pusher().Queue("q").Push(t.Context(), "job", 2)
		expect.ErrorIs(t, err, adapters.ErrUnreachable)
		worker := f.process(encrypt)
		expect.Equal(t, "the runs while it fails", f.runs(worker, time.Hour), "")
		kms.silent.Store(true)
		expect.Equal(t, "the runs while it hangs", f.runs(worker, time.Hour), "")

		kms.down.Store(false)
		kms.silent.Store(false)
		expect.Equal(t, "the runs afterwards", f.runs(worker, time.Minute), "1:1")
	})
}

func TestADamagedPayloadIsBuried(t *testing.T) {
	inMemory(t, func(t *testing.T, f fleet) {
		key := randomKey()
		r := f.process(encryptWith(base64.StdEncoding.EncodeToString(key)))
		sealed := seal(t, keyring(t, nil, key), []byte("1"))
		damaged := adapters.Message{ID: "1", Job: "job", Profile: adapters.DefaultProfile, Sealed: true, Payload: sealed[:len(sealed)-1]}
		expect.NoError(t, r.Driver("q").Send(t.Context(), []adapters.Message{damaged})...)

		expect.Equal(t, "the runs", f.runs(r, time.Minute), "")
		expect.Equal(t, "the status", r.Outcomes()[0].Status, events.JobStatusFailure)
		expect.ErrorIs(t, r.Outcomes()[0].Err, encryption.ErrDamaged)
	})
}

func TestAPayloadThatDoesNotFitIsNotQuotedInTheError(t *testing.T) {
	inMemory(t, func(t *testing.T, f fleet) {
		r := f.process(encryptWith(newKey()))
		for _, payload := range []string{`4111111111111111.5`, `"4111111111111111"`, `{"4111111111111111": 1}`, `4111111111111111x`} {
			_, err := r.Pusher().Queue("q").Push(t.Context(), "job", []byte(payload))
			expect.NoError(t, err)
		}
		expect.Equal(t, "the runs", f.runs(r, time.Minute), "")
		expect.Equal(t, "the outcomes", len(r.Outcomes()), 4)
		for _, outcome := range r.Outcomes() {
			if strings.Contains(outcome.Err.Error(), "4111") {
				t.Errorf("the stored error is %q", outcome.Err)
			}
		}
	})
}

func TestAnOperatorWithoutTheKeyMendsTasksAndReadsNoPayload(t *testing.T) {
	f, encrypt := fleet{t: t, url: rig.SQLite(t)}, encryptWith(newKey())
	r := f.process(encrypt)
	id := f.push(r, 7, slmq.Delay(time.Hour), slmq.KeepResult())
	keyless := f.process(encryptWith(""))
	q, err := inspect.New(keyless.Manager).Queue("q")
	expect.NoError(t, err)

	expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Cancel}, id)...)
	expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, id)...)
	_, err = keyless.Pusher().Queue("q").Push(t.Context(), "job", 8)
	expect.ErrorIs(t, err, encryption.ErrNoKey)
	_, err = keyless.Worker([]slmq.Handler{rig.Job(nil)}, "q")
	expect.ErrorIs(t, err, encryption.ErrNoKey)

	r.Start(rig.Job(func(ctx context.Context, n int) error { return slmq.Current(ctx).SetResult(n * n) }), "q")
	done, err := r.Pusher().Queue("q").Wait(t.Context(), id)
	expect.NoError(t, err)
	expect.Equal(t, "the payload and the result", string(done.Payload)+" "+string(done.Result), "7 49")

	task, err := q.Task(t.Context(), id)
	expect.NoError(t, err)
	expect.Equal(t, "what the operator reads", fmt.Sprint(task.Sealed, len(task.Payload), len(task.Result)), "true 0 0")
	info, err := keyless.Pusher().Queue("q").Status(t.Context(), id)
	expect.ErrorIs(t, err, encryption.ErrNoKey)
	expect.Equal(t, "the status", info.Status, adapters.Finished)
}

func TestAStoredScheduleMovesToANewKeyWhenItIsPutAgain(t *testing.T) {
	f, older, newer := fleet{t: t, url: rig.SQLite(t)}, newKey(), newKey()
	scheduler := func(keys ...string) *schedules.Scheduler {
		s, err := f.process(encryptWith(keys...)).Schedules()
		expect.NoError(t, err)
		return s
	}
	yearly := schedules.Schedule{Name: "yearly", Cron: "@yearly", Queue: "q", Task: slmq.NewTask("job", 7)}
	expect.NoError(t, scheduler(older).Put(t.Context(), yearly))
	_, err := scheduler(newer).Run(t.Context(), "yearly")
	expect.ErrorIs(t, err, encryption.ErrNoKey)

	state, err := scheduler(newer, older).Get(t.Context(), "yearly")
	expect.NoError(t, err)
	expect.NoError(t, scheduler(newer, older).Put(t.Context(), state.Schedule))
	id, err := scheduler(newer).Run(t.Context(), "yearly")
	expect.NoError(t, err)
	task, err := f.process(encryptWith(newer)).Pusher().Queue("q").Status(t.Context(), id)
	expect.NoError(t, err)
	expect.Equal(t, "the payload", string(task.Payload), "7")
}

func TestMistakesInTheSettingAreRefusedAndQuoteNoKey(t *testing.T) {
	good := newKey()
	for want, queue := range map[string]queuemanager.QueueConfig{
		"key 2 is not base64":  {Encrypt: encryptWith(good, "!"+good)},
		"key 1 has 24 bytes":   {Encrypt: encryptWith(good[:32])},
		"registers its KMS":    {Encrypt: &queuemanager.EncryptConfig{KMS: "vault", Keys: []string{good}}},
		`"encrypt" or "format`: {Encrypt: encryptWith(good), Format: "slmqueue"},
	} {
		options := queuemanager.Options{Adapters: allAdapters(), Formats: []queuemanager.FormatPlugin{slmqueue.Plugin()}}
		manager, err := queuemanager.New(queuemanager.Config{URL: "beanstalk://127.0.0.1:1", Defaults: queue}, options)
		if err == nil {
			_, err = manager.Resolve("q")
			expect.NoError(t, manager.Close())
		}
		expect.ErrorContains(t, err, want)
		if strings.Contains(err.Error(), good[:8]) {
			t.Errorf("the error quotes a key: %v", err)
		}
	}
}
