// Package model asks a Python model for a score. Run "slmq work texts" in this folder to serve it.
package model

import (
	"context"

	"github.com/slmq/go-slmq/slmq"
)

// Score is what classify.py answers.
type Score struct {
	Spam float64 `json:"spam"`
}

// Classify has a worker score a text, and waits for that.
func Classify(ctx context.Context, push *slmq.Pusher, text string) (Score, error) {
	texts := push.Queue("texts")
	id, err := texts.Push(ctx, "classify", text, slmq.KeepResult())
	if err != nil {
		return Score{}, err
	}
	task, err := texts.Wait(ctx, id)
	if err != nil {
		return Score{}, err
	}
	return slmq.ResultOf[Score](task)
}
