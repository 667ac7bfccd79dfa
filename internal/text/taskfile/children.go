package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/slmq"
)

// Children reads a list of tasks, as a line has it under "children".
func Children(list json.RawMessage) (tasks []slmq.Task, err error) {
	p := parser{cursor: cursor{list}}
	if !json.Valid(list) || !p.enter('[') {
		return nil, errors.New("it must be a list of tasks")
	}
	for p.more() {
		task, _, err := p.task()
		if err != nil {
			return nil, fmt.Errorf("task %d: %w", len(tasks)+1, err)
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}
