package testserver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// motoPatch is loaded by Python before moto starts.
const motoPatch = `
import sys, time
from moto.sqs.models import SQSBackend

# moto serves requests in threads that take no locks, so two receives at once
# can get the same message. With this, a thread runs until it blocks.
sys.setswitchinterval(60)

# moto's long poll notes only at its start which FIFO groups are taken, and it
# never blocks while one of those has more messages. Short polls do neither.
receive = SQSBackend.receive_message

def long_poll(self, queue, count, wait, *rest):
    end = time.monotonic() + wait
    while not (messages := receive(self, queue, count, 0, *rest)) and time.monotonic() < end:
        time.sleep(0.02)
    return messages

SQSBackend.receive_message = long_poll
`

// Moto starts moto, an emulator of Amazon SQS, which takes any credentials. It
// keeps nothing across a restart, and slows down as a queue grows: keep to a few
// hundred messages.
func Moto(t testing.TB) *Server {
	t.Helper()
	program, modules := Program(t, "moto_server"), t.TempDir()
	if err := os.WriteFile(filepath.Join(modules, "sitecustomize.py"), []byte(motoPatch), 0o600); err != nil {
		t.Fatal(err)
	}
	return Start(t, "env", func(port string) []string {
		return []string{"PYTHONPATH=" + modules, program, "--host", "127.0.0.1", "--port", port}
	})
}

// IsolateAWS gives this process dummy credentials, and keeps the AWS SDK from the
// machine's own settings and from the instance metadata service. It is for TestMain.
func IsolateAWS() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name) // like Setenv, it fails only for a malformed name
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
}
