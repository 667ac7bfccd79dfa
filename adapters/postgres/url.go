package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	defaultSchema = "slmq"

	// defaultConnections serves any number of queues, since a call holds one for a round trip.
	defaultConnections = 4

	// connectTimeout leaves a call the time to try the next host.
	connectTimeout = 3 * time.Second
)

// schemaName is what needs no escaping in the schema's own SQL.
var schemaName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,62}$`)

// config is what a URL says.
type config struct {
	pool    *pgxpool.Config
	schema  string
	borrows bool // it stands for the application's pool
}

func parseURL(rawURL string, borrowed *pgxpool.Pool) (c config, err error) {
	_, rest, _ := strings.Cut(rawURL, ":")
	if strings.HasPrefix(rest, "//") {
		c, err = parseServerURL(rawURL)
	} else {
		c, err = parsePoolURL(rest, borrowed)
	}
	if err != nil {
		return c, err
	}
	if !schemaName.MatchString(c.schema) {
		return c, fmt.Errorf(`the schema %.80q must be up to 63 letters, digits, "_" and "-", and start with a letter or "_"`, c.schema)
	}
	return c, nil
}

func parsePoolURL(rest string, borrowed *pgxpool.Pool) (config, error) {
	path, query, _ := strings.Cut(rest, "?")
	options, err := url.ParseQuery(query)
	schema := cmp.Or(options.Get("schema"), defaultSchema)
	options.Del("schema")
	switch {
	case path != "" || borrowed == nil:
		return config{}, errors.New("the Postgres URL names no server: write postgres://HOST/DATABASE, or give the adapter a Pool")
	case err != nil || len(options) > 0:
		return config{}, errors.New(`a URL that stands for the adapter's Pool takes no option but "schema"`)
	}
	pool := borrowed.Config()
	pool.MaxConns, pool.MinConns, pool.MinIdleConns = defaultConnections, 0, 0
	return config{pool: pool, schema: schema, borrows: true}, nil
}

func parseServerURL(rawURL string) (config, error) {
	pool, err := pgxpool.ParseConfig(rawURL)
	if err != nil {
		return config{}, explainParseError(err)
	}
	conn := pool.ConnConfig
	schema := cmp.Or(conn.RuntimeParams["schema"], defaultSchema)
	delete(conn.RuntimeParams, "schema")

	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	if err := applyLibpqOptions(&conn.Config); err != nil {
		return config{}, err
	}
	if !strings.Contains(rawURL, "pool_max_conns=") {
		pool.MaxConns = defaultConnections
	}
	if conn.ValidateConnect == nil && hasSeveralHosts(&conn.Config) {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config{pool: pool, schema: schema}, nil
}

// applyLibpqOptions takes the common options of libpq that pgx would pass on to the server, which refuses them.
func applyLibpqOptions(c *pgconn.Config) (err error) {
	take := func(name string) string {
		defer delete(c.RuntimeParams, name)
		return c.RuntimeParams[name]
	}
	number := func(name, otherwise string) int {
		n, failure := strconv.Atoi(cmp.Or(take(name), otherwise))
		if failure != nil {
			err = fmt.Errorf("the Postgres URL is not valid: %s must be a number", name)
		}
		return n
	}
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], take("fallback_application_name"), "slmq")
	if take("gssencmode") == "require" {
		return errors.New("the Postgres URL asks for GSSAPI encryption, which slmq does not have; use TLS")
	}
	dialer := &net.Dialer{Timeout: c.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   number("keepalives", "1") != 0,
		Idle:     time.Duration(number("keepalives_idle", "0")) * time.Second,
		Interval: time.Duration(number("keepalives_interval", "0")) * time.Second,
		Count:    number("keepalives_count", "0"),
	}}
	c.DialFunc = dialer.DialContext
	return err
}

func hasSeveralHosts(c *pgconn.Config) bool {
	for _, other := range c.Fallbacks {
		if other.Host != c.Host || other.Port != c.Port {
			return true
		}
	}
	return false
}

// explainParseError leaves out the URL, and the details of a malformed one, which may be parts of a password.
func explainParseError(err error) error {
	_, reason, _ := strings.Cut(err.Error(), "`: ")
	if strings.HasPrefix(reason, "failed to parse") || strings.HasPrefix(reason, "invalid port") {
		reason = `write postgres://USER:PASSWORD@HOST:PORT/DATABASE, ` +
			`with characters such as "@", "/" and "%" in the password percent-encoded`
	}
	return errors.New("the Postgres URL is not valid: " + reason)
}

// location names the server, the database and the schema.
func (c config) location() string {
	conn := c.pool.ConnConfig
	return fmt.Sprintf("%s://%s/%s?schema=%s", scheme, net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))), conn.Database, c.schema)
}
