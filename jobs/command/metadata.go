package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"github.com/slmq/go-slmq/slmq"
)

// maxVariable returns the most bytes that a system takes for NAME=value.
func maxVariable() int {
	if runtime.GOOS == "windows" {
		return 32<<10 - 2
	}
	return 128<<10 - 1 // Linux's MAX_ARG_STRLEN, less the closing NUL
}

// passMetadata gives the command its task's metadata as JSON, in a variable. Escapes
// can make that six times as long as the metadata, so what does not fit goes in a
// file, which removeFile deletes.
func passMetadata(ctx context.Context, cmd *exec.Cmd) (removeFile func(), err error) {
	run := slmq.Current(ctx)
	if run == nil || len(run.Metadata()) == 0 {
		return func() {}, nil
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(run.Metadata()); err != nil {
		return nil, err
	}
	metadata := bytes.TrimSpace(encoded.Bytes())

	variable := factPrefix + "METADATA=" + string(metadata)
	if len(variable) <= maxVariable() {
		cmd.Env = append(cmd.Env, variable)
		return func() {}, nil
	}
	path, err := writeTemporary(metadata)
	if err != nil {
		return nil, fmt.Errorf("the metadata is too long for a variable, and needs a temporary directory: %w", err)
	}
	cmd.Env = append(cmd.Env, factPrefix+"METADATA_FILE="+path)
	return func() { os.Remove(path) }, nil
}

// writeTemporary returns the path of a new file that only this user can read.
func writeTemporary(data []byte) (string, error) {
	file, err := os.CreateTemp("", "slmq-metadata-*.json")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	err = cmp.Or(err, file.Close())
	if err != nil {
		os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}
