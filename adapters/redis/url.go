package redis

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// config is what a URL says.
type config struct {
	addrs    []string // none means the application's client
	socket   bool     // the one address is the path of a Unix socket
	login    login
	db       int
	prefix   string
	cluster  bool
	tls      *tls.Config
	location string // for people; it has no secrets

	sentinel      string // the primary's name
	sentinelLogin login
}

type login struct{ user, password string }

// parseURL quotes nothing that may be part of a badly escaped password.
func parseURL(raw string) (config, error) {
	malformed := errors.New("malformed Redis URL: write redis://USER:PASSWORD@HOST:PORT/DB?OPTION=VALUE, " +
		`percent-encode the password, and give further hosts as "addr" options`)
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" || strings.Contains(raw, "#") || strings.Contains(u.Host, ",") ||
		strings.Contains(u.Path+u.RawQuery, "@") || !slices.Contains(Adapter{}.Schemes(), u.Scheme) {
		return config{}, malformed
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return config{}, malformed
	}
	if err := checkPath(u); err != nil {
		return config{}, err
	}
	if err := checkOptions(u, options); err != nil {
		return config{}, err
	}

	c := config{prefix: cmp.Or(options.Get("prefix"), "slmq"), location: "the application's Redis client"}
	if strings.ContainsAny(c.prefix, "{}") {
		return config{}, errors.New(`the Redis option "prefix" cannot hold braces, which mark a hash tag`)
	}
	if u.Host == "" && !namesSocket(u) {
		return c, nil
	}
	if err := c.setLogin(u, options); err != nil {
		return config{}, err
	}
	if err := c.setServers(u, options); err != nil {
		return config{}, err
	}
	if err := c.setDatabase(u, options); err != nil {
		return config{}, err
	}
	if wantsTLS(u) {
		c.tls, err = loadTLS(options)
	}
	return c, err
}

func wantsTLS(u *url.URL) bool { return u.Scheme == "rediss" || u.Scheme == "valkeys" }

// namesSocket tells a socket's path from a database, or a host with a slash too many.
func namesSocket(u *url.URL) bool {
	path := strings.Trim(u.Path, "/")
	if u.Host != "" || path == "" {
		return false
	}
	return u.Scheme == "unix" || strings.ContainsAny(path, "/.") && !strings.Contains(path, ":")
}

func checkPath(u *url.URL) error {
	switch {
	case u.Scheme == "unix" && !namesSocket(u):
		return errors.New("write the URL of a Redis socket with its absolute path, as in unix:///run/redis.sock")
	case namesSocket(u) && wantsTLS(u):
		return errors.New("a Unix socket has no TLS: write unix:///PATH")
	case u.Host != "" && strings.Trim(u.Path, "/0123456789") != "":
		return errors.New("the path of a Redis URL is the number of a database, not a stream as in Symfony Messenger: " +
			"write redis://HOST:PORT or redis://HOST:PORT/DB, and give the queue by its name")
	}
	return nil
}

func checkOptions(u *url.URL, options url.Values) error {
	type need struct {
		met  bool
		what string
	}
	secure := need{wantsTLS(u) && u.Host != "", "the scheme rediss and a host"}
	server := need{u.Host != "" || namesSocket(u), "a host or a socket"}
	sentinel := need{options.Has("sentinel"), `the option "sentinel"`}
	needs := map[string]need{
		"prefix":   {met: true},
		"cluster":  {u.Host != "" && !sentinel.met, `a host, and excludes "sentinel"`},
		"sentinel": {u.Host != "", "a host"},
		"addr":     {options.Has("cluster") || sentinel.met, `the option "cluster" or "sentinel"`},
		"ca":       secure, "cert": secure, "key": secure,
		"db": server, "username": server, "password": server,
		"sentinel-user": sentinel, "sentinel-password": sentinel,
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		switch need, known := needs[name]; {
		case !known:
			if options.Has("password") || options.Has("sentinel-password") {
				name = "..." // it may be the rest of a password that holds an ampersand
			}
			return fmt.Errorf("unknown Redis option %q: the options are %s", name, strings.Join(slices.Sorted(maps.Keys(needs)), ", "))
		case !need.met:
			return fmt.Errorf("the Redis option %q needs %s", name, need.what)
		case slices.Contains(options[name], ""), len(options[name]) > 1 && name != "addr":
			return fmt.Errorf("the Redis option %q needs one value", name)
		}
	}
	if !server.met && (u.User != nil || strings.Trim(u.Path, "/") != "") {
		return errors.New("a Redis URL with a login or a database needs a host")
	}
	return nil
}

func (c *config) setLogin(u *url.URL, options url.Values) error {
	user := u.User.Username()
	password, _ := u.User.Password()
	if user != "" && options.Has("username") || password != "" && options.Has("password") {
		return errors.New("the Redis URL gives its login twice, before the host and as an option: remove one")
	}
	c.login = login{cmp.Or(user, options.Get("username")), cmp.Or(password, options.Get("password"))}
	c.sentinelLogin = login{options.Get("sentinel-user"), options.Get("sentinel-password")}
	if c.login.user != "" && c.login.password == "" {
		return errors.New("the Redis URL has a user but no password: write redis://:PASSWORD@HOST or redis://USER:PASSWORD@HOST")
	}
	return nil
}

func (c *config) setDatabase(u *url.URL, options url.Values) (err error) {
	inPath := strings.Trim(u.Path, "/")
	if c.socket {
		inPath = ""
	}
	if inPath != "" && options.Has("db") {
		return errors.New(`the Redis URL gives its database twice, as the path and as "db": remove one`)
	}
	c.db, err = strconv.Atoi(cmp.Or(inPath, options.Get("db"), "0"))
	if err != nil || c.db < 0 || c.cluster && c.db != 0 {
		return errors.New("the database of a Redis URL is a number, and a Cluster has only 0")
	}
	if options.Has("db") {
		c.location += "?db=" + strconv.Itoa(c.db)
	}
	return nil
}

func (c *config) setServers(u *url.URL, options url.Values) (err error) {
	if namesSocket(u) {
		c.addrs, c.socket, c.location = []string{u.Path}, true, "unix://"+u.Path
		return nil
	}
	c.sentinel = options.Get("sentinel")
	c.cluster, err = strconv.ParseBool(cmp.Or(options.Get("cluster"), "false"))
	if err != nil {
		return errors.New(`the Redis option "cluster" is true or false`)
	}
	if options.Has("addr") && !c.cluster && c.sentinel == "" {
		return errors.New(`the Redis option "addr" needs "cluster=true" or "sentinel"`)
	}

	port := "6379"
	if c.sentinel != "" {
		port = "26379"
	}
	for _, addr := range append([]string{u.Host}, options["addr"]...) {
		host, err := url.Parse("//" + addr)
		if err != nil || host.Host != addr || host.Hostname() == "" {
			return errors.New("the address of a Redis server is HOST or HOST:PORT")
		}
		c.addrs = append(c.addrs, net.JoinHostPort(host.Hostname(), cmp.Or(host.Port(), port)))
	}
	c.location = u.Scheme + "://" + c.addrs[0] + u.Path
	return nil
}

func loadTLS(options url.Values) (*tls.Config, error) {
	config := &tls.Config{}
	if path := options.Get("ca"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf(`the Redis option "ca": %w`, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf(`the Redis option "ca": %s holds no PEM certificate`, path)
		}
	}
	if options.Has("cert") || options.Has("key") {
		pair, err := tls.LoadX509KeyPair(options.Get("cert"), options.Get("key"))
		if err != nil {
			return nil, fmt.Errorf(`the Redis options "cert" and "key": %w`, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
