package testserver

import "testing"

// Beanstalkd starts beanstalkd. With "-b", "." it keeps a binlog across restarts.
func Beanstalkd(t testing.TB, args ...string) *Server {
	t.Helper()
	return Start(t, "beanstalkd", func(port string) []string {
		return append([]string{"-l", "127.0.0.1", "-p", port}, args...)
	})
}

// Redis starts redis-server, without persistence unless the arguments ask for it.
func Redis(t testing.TB, args ...string) *Server {
	t.Helper()
	return Start(t, "redis-server", func(port string) []string {
		return append([]string{"--bind", "127.0.0.1", "--port", port, "--save", ""}, args...)
	})
}
