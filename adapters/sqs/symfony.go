package sqs

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/internal/support/awsclient"
)

var (
	awsHostPattern   = regexp.MustCompile(`^sqs\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?$`)
	awsRegionPattern = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

	symfonyOptions = []string{
		"access_key", "secret_key", "session_token", "account", "region", "queue_name", "sslmode", "auto_setup",
		"buffer_size", "wait_time", "poll_timeout", "visibility_timeout",
	}
)

// refuseSymfony returns an error for a DSN of Symfony Messenger, which shares the
// scheme but names a server and a queue. The error gives the URL to write instead.
func refuseSymfony(text string) error {
	// A secret key may hold a slash, which would make it part of the path.
	address, query, _ := strings.Cut(text, "?")
	_, address, _ = strings.Cut(address, "//")
	at := strings.LastIndex(address, "@")
	host, queuePath, _ := strings.Cut(address[at+1:], "/")
	options, _ := url.ParseQuery(query) // what it can read will do

	awsHost := awsHostPattern.FindStringSubmatch(host)
	isServer := host != "" && !awsRegionPattern.MatchString(host)
	if host != "default" && awsHost == nil && (!isServer || queuePath == "") && !slices.ContainsFunc(symfonyOptions, options.Has) {
		return nil
	}

	region, endpoint := options.Get("region"), options.Get("endpoint")
	switch {
	case awsHost != nil:
		region = awsHost[1]
	case !isServer:
		region = cmp.Or(region, host)
	case host != "default" && options.Get("sslmode") == "disable":
		endpoint = "http://" + host
	case host != "default":
		endpoint = "https://" + host
	}
	advice := "the URL is in Symfony's form, and slmq's names only the region: write " +
		urlFor(region, endpoint, options.Get("auto_setup") == "true")
	if queue := cmp.Or(options.Get("queue_name"), path.Base(queuePath)); namePattern.MatchString(queue) {
		advice += `, and use the queue "` + queue + `"`
	}
	if at >= 0 || options.Has("access_key") || options.Has("secret_key") {
		advice += "; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	}
	return errors.New(advice)
}

// urlFor returns the adapter's URL for these settings.
func urlFor(region, endpoint string, create bool) string {
	var options []string
	base := "sqs://REGION"
	if awsclient.IsHTTP(endpoint) {
		base, options = "sqs:", append(options, "endpoint="+endpoint)
	}
	if regionPattern.MatchString(region) {
		base = "sqs://" + region
	}
	if create {
		options = append(options, "create=true")
	}
	return strings.TrimSuffix(base+"?"+strings.Join(options, "&"), "?")
}
