package redis_test

import (
	"crypto/tls"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// certificate is the files of a self-signed certificate.
type certificate struct{ cert, key string }

func certificateFor(t *testing.T, host string) certificate {
	cert, key := selfSigned(t, host)
	return certificate{cert, key}
}

// serve starts a server that speaks only TLS.
func (c certificate) serve(t *testing.T, args ...string) *testserver.Server {
	return testserver.Start(t, "redis-server", func(port string) []string {
		return append(args,
			"--bind", "127.0.0.1", "--port", "0", "--tls-port", port, "--tls-auth-clients", "no",
			"--tls-cert-file", c.cert, "--tls-key-file", c.key, "--tls-ca-cert-file", c.cert,
			"--tls-replication", "yes", "--tls-cluster", "yes")
	})
}

// byName returns a URL that calls the server localhost.
func (c certificate) byName(server *testserver.Server, options string) string {
	return "rediss://localhost:" + portOf(server) + "?ca=" + url.QueryEscape(c.cert) + "&" + options
}

func portOf(server *testserver.Server) string {
	_, port, _ := net.SplitHostPort(server.Addr)
	return port
}

// sentinelOf starts a sentinel that announces its primary by IP address.
func (c certificate) sentinelOf(t *testing.T, primary *testserver.Server) *testserver.Server {
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	expect.NoError(t, os.WriteFile(config, []byte("sentinel monitor jobs 127.0.0.1 "+portOf(primary)+" 1\n"), 0o600))
	return c.serve(t, config, "--sentinel")
}

func TestTLSClusterThatAnnouncesIPAddresses(t *testing.T) {
	t.Parallel()
	named := certificateFor(t, "localhost")
	node := named.serve(t, "--cluster-enabled", "yes", "--cluster-port", testserver.FreePort(t), "--cluster-announce-ip", "127.0.0.1")
	client := goredis.NewClient(&goredis.Options{Addr: node.Addr, TLSConfig: &tls.Config{InsecureSkipVerify: true}})
	defer client.Close()
	expect.NoError(t, client.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	expect.Eventually(t, "the cluster is up", func() bool {
		return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})

	q := open(t, named.byName(node, "cluster=true"))
	expect.NoError(t, second(q.Check(t.Context())))
	q.push(3, nil)
	expect.Equal(t, "drained", q.drain(2), 3)
}

func TestTLSSentinelThatAnnouncesAnIPAddress(t *testing.T) {
	t.Parallel()
	for host, trusted := range map[string]bool{"localhost": true, "127.0.0.1": true, "other.invalid": false} {
		t.Run("the primary's certificate is for "+host, func(t *testing.T) {
			ofSentinel, ofPrimary := certificateFor(t, "localhost"), certificateFor(t, host)
			sentinel := ofSentinel.sentinelOf(t, ofPrimary.serve(t))

			var authorities []byte
			for _, path := range []string{ofSentinel.cert, ofPrimary.cert} {
				pem, err := os.ReadFile(path)
				expect.NoError(t, err)
				authorities = append(authorities, pem...)
			}
			both := certificate{cert: filepath.Join(t.TempDir(), "ca.pem")}
			expect.NoError(t, os.WriteFile(both.cert, authorities, 0o600))

			err := open(t, both.byName(sentinel, "sentinel=jobs")).trySend(t.Context())
			if trusted {
				expect.NoError(t, err)
			} else {
				refused(t, err, "other.invalid")
			}
		})
	}
}

func TestTheWrongSchemeIsNamed(t *testing.T) {
	t.Parallel()
	for _, server := range []*testserver.Server{testserver.Redis(t), testserver.Redis(t, "--requirepass", "secret")} {
		refused(t, open(t, "rediss://"+server.Addr).trySend(t.Context()), "write redis://")
	}

	// A server that hangs up may only be restarting.
	err := open(t, "redis://"+certificateFor(t, "localhost").serve(t).Addr).trySend(t.Context())
	notSent(t, err)
	if !strings.Contains(err.Error(), "write rediss://") {
		t.Errorf("%v does not suggest TLS", err)
	}
}
