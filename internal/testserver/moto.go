package testserver

import "testing"

// Moto starts moto, an emulator of Amazon SQS, which takes any credentials. It
// keeps nothing across a restart, and slows down as a queue grows: keep to a few
// hundred messages.
func Moto(t testing.TB) *Server {
	t.Helper()
	return Start(t, "moto_server", func(port string) []string {
		return []string{"--host", "127.0.0.1", "--port", port}
	})
}
