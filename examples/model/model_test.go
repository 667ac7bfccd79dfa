//go:build unix

package model

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestTheModelScoresTexts(t *testing.T) {
	testserver.Program(t, "python3")
	config, err := queuemanager.Load("slmq.yaml")
	expect.NoError(t, err)
	config.URL = rig.SQLite(t)
	r := rig.New(t, config, queuemanager.Options{})
	worker, err := r.Worker(nil, "texts")
	expect.NoError(t, err)
	expect.NoError(t, worker.Start(t.Context()))
	defer func() { expect.NoError(t, worker.Shutdown(context.Background())) }()

	texts := r.Pusher().Queue("texts")
	id, err := texts.Push(t.Context(), "classify", 7, slmq.Attempts(1))
	expect.NoError(t, err)
	_, err = texts.Wait(t.Context(), id)
	expect.ErrorContains(t, err, "AttributeError")

	for text, spam := range map[string]bool{"Your FREE prize": true, "The invoice for our meeting": false} {
		score, err := Classify(t.Context(), r.Pusher(), text)
		expect.NoError(t, err)
		expect.Equal(t, text+" is spam", score.Spam > 0.5, spam)
	}
}

func TestTheRecipeShowsTheseFiles(t *testing.T) {
	recipes, err := os.ReadFile("../../docs/recipes.md")
	expect.NoError(t, err)
	for _, name := range []string{"classify.py", "slmq.yaml"} {
		text, err := os.ReadFile(name)
		expect.NoError(t, err)
		if !strings.Contains(string(recipes), string(text)) {
			t.Errorf("the recipe does not have %s as it is", name)
		}
	}
}
