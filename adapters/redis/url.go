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
		strings.Contains(u.Path+u.RawQuery, "@") || u.Scheme != "redis" && u.Scheme != "rediss" {
		return config{}, malformed
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return config{}, malformed
	}
	if err := checkOptions(u, options); err != nil {
		return config{}, err
	}

	c := config{prefix: cmp.Or(options.Get("prefix"), "slmq"), location: "the application's Redis client"}
	if strings.ContainsAny(c.prefix, "{}") {
		return config{}, errors.New(`the Redis option "prefix" cannot hold braces, which mark a hash tag`)
	}
	if u.Host == "" {
		return c, nil
	}
	if err := c.setServers(u, options); err != nil {
		return config{}, err
	}
	if u.Scheme == "rediss" {
		c.tls, err = loadTLS(options)
	}
	return c, err
}

func checkOptions(u *url.URL, options url.Values) error {
	type need struct {
		met  bool
		what string
	}
	secure := need{u.Scheme == "rediss" && u.Host != "", "the scheme rediss and a host"}
	sentinel := need{options.Has("sentinel"), `the option "sentinel"`}
	needs := map[string]need{
		"prefix":   {met: true},
		"cluster":  {u.Host != "" && !sentinel.met, `a host, and excludes "sentinel"`},
		"sentinel": {u.Host != "", "a host"},
		"addr":     {options.Has("cluster") || sentinel.met, `the option "cluster" or "sentinel"`},
		"ca":       secure, "cert": secure, "key": secure,
		"sentinel-user": sentinel, "sentinel-password": sentinel,
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		switch need, known := needs[name]; {
		case !known:
			if options.Has("sentinel-password") {
				name = "..." // it may be the rest of a password that holds an ampersand
			}
			return fmt.Errorf("unknown Redis option %q: the options are %s", name, strings.Join(slices.Sorted(maps.Keys(needs)), ", "))
		case !need.met:
			return fmt.Errorf("the Redis option %q needs %s", name, need.what)
		case slices.Contains(options[name], ""), len(options[name]) > 1 && name != "addr":
			return fmt.Errorf("the Redis option %q needs one value", name)
		}
	}
	if u.Host == "" && (u.User != nil || strings.Trim(u.Path, "/") != "") {
		return errors.New("a Redis URL with a login or a database needs a host")
	}
	return nil
}

func (c *config) setServers(u *url.URL, options url.Values) (err error) {
	password, _ := u.User.Password()
	c.login = login{u.User.Username(), password}
	c.sentinel, c.sentinelLogin = options.Get("sentinel"), login{options.Get("sentinel-user"), options.Get("sentinel-password")}
	if c.login.user != "" && password == "" {
		return errors.New("the Redis URL has a user but no password: write redis://:PASSWORD@HOST or redis://USER:PASSWORD@HOST")
	}
	if c.cluster, err = strconv.ParseBool(cmp.Or(options.Get("cluster"), "false")); err != nil {
		return errors.New(`the Redis option "cluster" is true or false`)
	}
	if c.db, err = strconv.Atoi(cmp.Or(strings.Trim(u.Path, "/"), "0")); err != nil || c.db < 0 || c.cluster && c.db != 0 {
		return errors.New("the path of a Redis URL is the number of a database, and a Cluster has only 0")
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
