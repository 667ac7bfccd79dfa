package queuemanager

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slmq/go-slmq/internal/text/yamlconf"
)

const (
	defaultFile = "slmq.yaml"
	maxFileSize = 1 << 20
)

// Load reads a configuration file, and puts the SLMQ_* variables on top. With no
// path it reads the file that SLMQ_CONFIG names, or else slmq.yaml if there is one.
func Load(path string) (Config, error) {
	path = cmp.Or(path, os.Getenv("SLMQ_CONFIG"))
	config, err := readFile(cmp.Or(path, defaultFile))
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		config, err = readFile("slmq.yml") // overlooking it would put tasks on the wrong broker
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err != nil {
		return Config{}, err
	}
	variables, err := Environment()
	return config.Override(variables), err
}

func readFile(path string) (config Config, err error) {
	file, err := os.Open(path)
	if err != nil {
		return config, configError{err}
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return config, configError{err}
	}
	if len(data) > maxFileSize {
		return config, misconfigured("%s is over the limit of 1 MiB", path)
	}
	if err := yamlconf.Decode(data, os.LookupEnv, &config); err != nil {
		return config, misconfigured("%s: %w", path, err)
	}
	return config, nil
}

// Environment returns what the SLMQ_* variables set, for [Config.Override]. A
// variable is named after its key or its strategy: SLMQ_URL, SLMQ_MAX_RUNS.
func Environment() (config Config, err error) {
	variable := func(key string) (name, value string) {
		name = "SLMQ_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
		return name, os.Getenv(name)
	}
	for _, key := range []string{"url", "store", "fallback", "outbox", "offload", "format", "concurrency", "prefetch", "fair", "lease", "grace", "attempts", "retry-for", "timeout", "backoff"} {
		if name, value := variable(key); value != "" {
			line, _ := yaml.Marshal(map[string]string{key: value}) // strings always encode
			if err := Setting(line).Decode(&config); err != nil {
				return config, misconfigured("%s: %w", name, err)
			}
		}
	}
	if _, profiles := variable("profile"); profiles != "" {
		for profile := range strings.SplitSeq(profiles, ",") {
			config.Defaults.Profiles = append(config.Defaults.Profiles, strings.TrimSpace(profile))
		}
	}
	config.Strategies = map[string]Setting{}
	for _, plugin := range builtInStrategies(nil) {
		if _, value := variable(plugin.Name); value != "" {
			quoted, _ := yaml.Marshal(value)
			config.Strategies[plugin.Name] = Setting(quoted)
		}
	}
	return config, nil
}
