package jobmanager_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestFactoriesRunOnceAndNamesAreNotShared(t *testing.T) {
	m, built := jobmanager.New(), 0
	factory := func() (slmq.JobFunc[int], error) {
		built++
		return func(context.Context, int) error { return nil }, nil
	}
	if err := jobmanager.Register(m, slmq.Define[int]("new", slmq.Aliases("old")), factory); err != nil {
		t.Fatal(err)
	}
	for _, taken := range []slmq.Definition[int]{slmq.Define[int]("new"), slmq.Define[int]("old"), slmq.Define[int]("other", slmq.Aliases("new"))} {
		if err := jobmanager.Register(m, taken, factory); err == nil || !strings.Contains(err.Error(), `belongs to job "new"`) {
			t.Errorf("%s: got %v", taken.Name(), err)
		}
	}
	if len(m.Declarations()) != 1 || built != 0 {
		t.Fatalf("%d jobs, %d built", len(m.Declarations()), built)
	}
	for range 2 {
		if handlers, err := m.Build(); err != nil || len(handlers) != 1 || built != 1 {
			t.Errorf("%d jobs, %d built, %v", len(handlers), built, err)
		}
	}
}

func TestBrokenFactoryIsNamed(t *testing.T) {
	m, broken := jobmanager.New(), errors.New("no database")
	if err := jobmanager.Register(m, slmq.Define[int]("report"), func() (slmq.Job[int], error) { return nil, broken }); err != nil {
		t.Fatal(err)
	}
	if _, err := m.Build(); !errors.Is(err, broken) || !strings.Contains(err.Error(), `"report"`) {
		t.Errorf("got %v", err)
	}
}
