package serve_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/serve"
)

var loadSpec = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromData(serve.OpenAPI) })

// conforms returns how an answer departs from the OpenAPI file. What is no operation must get an Error.
func conforms(request *http.Request, response *http.Response, body []byte) error {
	spec, err := loadSpec()
	if err != nil {
		return err
	}
	var paths http.ServeMux
	for path := range spec.Paths.Map() {
		paths.Handle(path, http.NotFoundHandler())
	}
	described := spec.Components.Responses["Error"]
	if _, path := paths.Handler(request); path != "" && spec.Paths.Value(path).GetOperation(request.Method) != nil {
		described = spec.Paths.Value(path).GetOperation(request.Method).Responses.Status(response.StatusCode)
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if described == nil || described.Value.Content[mediaType] == nil {
		return fmt.Errorf("the OpenAPI file has no answer %d of type %q", response.StatusCode, mediaType)
	}
	if mediaType != "application/json" {
		return nil
	}
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	return described.Value.Content[mediaType].Schema.Value.VisitJSON(value)
}

func TestTheOpenAPIFileHasEveryRouteAndField(t *testing.T) {
	t.Parallel()
	spec, err := openapi3.NewLoader().LoadFromData([]byte(newSite(t, config{}, serve.Options{}).get("/openapi.yaml").ok().body))
	expect.NoError(t, err)
	expect.NoError(t, spec.Validate(t.Context()))

	var operations []string
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			words := []string{method, path}
			for _, parameter := range operation.Parameters {
				if parameter.Value.In == openapi3.ParameterInQuery {
					words = append(words, parameter.Value.Name)
				}
			}
			operations = append(operations, strings.Join(words, " "))
		}
	}
	expect.Equal(t, "operations", slices.Sorted(slices.Values(operations)), slices.Sorted(slices.Values(serve.Routes())))

	for schema, want := range map[string][]string{
		"NewTask": taskfile.Keys(),
		"Task":    append(jsonNames[jsonview.Task](), "kind", "queued"),
		"Stats":   slices.DeleteFunc(jsonNames[jsonview.Stats](), func(name string) bool { return name == "error" }), // a 5xx
		"Backlog": jsonNames[inspect.Backlog](),
	} {
		got := slices.Sorted(maps.Keys(spec.Components.Schemas[schema].Value.Properties))
		expect.Equal(t, "the fields of "+schema, got, slices.Sorted(slices.Values(want)))
	}
}

func jsonNames[T any]() (names []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, cmp.Or(name, field.Name))
	}
	return names
}
