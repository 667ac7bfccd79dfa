package project

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
)

// Go refuses another module's imports of internal packages, so this proves that an
// adapter's author needs none.
func TestAnAdapterInAnotherModulePassesTheSuite(t *testing.T) {
	onlyUnderMake(t)
	tree, err := filepath.Abs(root)
	expect.NoError(t, err)
	sources, err := filepath.Glob(filepath.Join(tree, "examples/memory/*.go"))
	expect.NoError(t, err)

	dir := t.TempDir()
	for _, source := range append(sources, filepath.Join(tree, "go.sum")) {
		text, err := os.ReadFile(source)
		expect.NoError(t, err)
		moved := strings.ReplaceAll(string(text), module+"examples/memory", "example.com/memory")
		expect.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(source)), []byte(moved), 0o600))
	}

	env := []string{"GOFLAGS=-trimpath -mod=mod", "GOWORK=off"}
	run(t, dir, env, "go", "mod", "init", "example.com/memory")
	run(t, dir, env, "go", "mod", "edit", "-replace", strings.TrimSuffix(module, "/")+"="+tree)
	if got := run(t, dir, env, "go", "test", "-v", "-run", "TestSuite", "."); !strings.Contains(got, "--- PASS: TestSuite") {
		t.Errorf("the suite did not run:\n%s", got)
	}
}
