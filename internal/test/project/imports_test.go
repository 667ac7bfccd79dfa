package project

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../../.."
	module = "github.com/slmq/go-slmq/"
)

// run runs a command in a directory, and returns what it prints.
func run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(argv, " "), err, out, &stderr)
	}
	return string(out)
}

func TestProgramsLinkOnlyWhatTheyUse(t *testing.T) {
	t.Parallel()
	heavy := []string{"aws", "go-redis", "modernc.org", "jackc", "prometheus", "opentelemetry"}
	for _, c := range []struct{ packages, without []string }{
		{[]string{"adapters", "events"}, []string{module + "internal", module + "slmq", "go.uber.org"}},
		{[]string{"strategies"}, append(heavy, module+"slmq", module+"adapters", module+"internal")},
		{[]string{"internal/worker", "internal/store/...", "internal/decorator/spool", "internal/decorator/offload"}, []string{module + "slmq"}},
		{[]string{"adapters/beanstalk", "adapters/sqs", "adapters/sqlite", "adapters/postgres", "adapters/redis", "adapters/offline"}, []string{module + "slmq", module + "events"}},
		{[]string{"slmq", "jobmanager", "queuemanager"}, append(heavy, "go.uber.org/fx", module+"formats")},
		{[]string{"slmq", "jobmanager", "queuemanager"}, []string{module + "adapters/beanstalk", module + "adapters/offline"}},
		{[]string{"slmqfx", "adapters/beanstalk"}, heavy},
		{[]string{"cli", "adapters/beanstalk"}, heavy[:4]},
	} {
		argv := []string{"go", "list", "-deps"}
		for _, name := range c.packages {
			argv = append(argv, module+name)
		}
		for dependency := range strings.FieldsSeq(run(t, root, nil, argv...)) {
			if slices.ContainsFunc(c.without, func(banned string) bool { return strings.Contains(dependency, banned) }) {
				t.Errorf("%v link %s", c.packages, dependency)
			}
		}
	}
}
