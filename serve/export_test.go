package serve

import "strings"

// OpenAPI is the file that is served.
var OpenAPI = openAPI

// Routes returns each operation as "METHOD PATH", followed by the parameters of its query.
func Routes() (operations []string) {
	for _, route := range routes {
		operations = append(operations, strings.Join(append([]string{route.method, route.path}, route.parameters...), " "))
	}
	return operations
}
