package project

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
)

// onlyForTests is what go.mod requires although no application can link it, with the reason why it stays.
// A test that needs any other library belongs in the module in tests/.
var onlyForTests = map[string]string{
	"pgregory.net/rapid":              "tests of unexported code use it, and it requires nothing",
	"github.com/lib/pq":               "it is one case of a test that pgx shares, and it requires nothing",
	"go.uber.org/goleak":              "fx and zap bring it into the graph",
	"github.com/rogpeppe/go-internal": "OpenTelemetry brings it into the graph",
	"github.com/getkin/kin-openapi":   "the tests of serve hold its unexported routes, and every answer, to the OpenAPI file",
}

func TestAnApplicationGetsNoModuleThatOnlyTestsAndExamplesNeed(t *testing.T) {
	t.Parallel()
	var file struct {
		Require []struct {
			Path     string
			Indirect bool
		}
		Replace []json.RawMessage
	}
	expect.NoError(t, json.Unmarshal([]byte(run(t, root, nil, "go", "mod", "edit", "-json")), &file))
	expect.Equal(t, "replacements, which go install refuses", len(file.Replace), 0)

	product := slices.DeleteFunc(strings.Fields(run(t, root, nil, "go", "list", "./...")), func(name string) bool {
		return strings.HasPrefix(name, module+"internal/") || strings.HasPrefix(name, module+"examples/")
	})
	listModules := append([]string{"go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, product...)
	linked := strings.Fields(run(t, root, nil, listModules...))
	var others []string
	for _, required := range file.Require {
		if !required.Indirect && !slices.Contains(linked, required.Path) {
			others = append(others, required.Path)
		}
	}
	expect.Equal(t, "the modules that only tests and examples need", others, slices.Sorted(maps.Keys(onlyForTests)))
}

func TestMakeCoversEveryModule(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"lint", "cross", "test"} {
		commands := run(t, root, nil, "make", "--dry-run", target)
		for path := range files(t, ".mod") {
			dir, err := filepath.Rel(root, filepath.Dir(path))
			expect.NoError(t, err)
			if target == "cross" && dir == "bench" {
				continue // it needs cgo
			}
			if !strings.Contains(commands, "cd "+filepath.ToSlash(dir)+" &&") {
				t.Errorf("make %s leaves out the module in %s", target, dir)
			}
		}
	}
}
