package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/queuemanager"
)

func (p *program) commonFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	p.settingFlag(flags, "url", "the broker's `URL` (default "+queuemanager.DefaultURL+")")
	p.settingFlag(flags, "store", "the `URL` of a SQLite, Postgres or Redis store, for a beanstalkd or SQS queue")
	flags.Func("config", "read `FILE` in place of slmq.yaml", assign(&p.file, filled))
	flags.BoolVar(&p.out.json, "json", false, "print results and logs as JSON, one object a line")
	p.logLevel = os.Getenv("SLMQ_LOG_LEVEL")
	flags.Func("log-level", "log from `LEVEL` up: debug, info, warn or error (default info)", assign(&p.logLevel, filled))
	offer(root, "log-level", "debug", "info", "warn", "error")
}

// settingFlag adds a flag that is read as the key of that name in slmq.yaml is.
func (p *program) settingFlag(flags *pflag.FlagSet, key, usage string) {
	flags.Func(key, usage, func(text string) error {
		if _, err := filled(text); err != nil {
			return err
		}
		return setting(map[string]string{key: text}).Decode(&p.overrides)
	})
}

// strategyFlag adds a flag that sets the strategy of that name.
func (p *program) strategyFlag(flags *pflag.FlagSet, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		p.setStrategy(name, text)
		return nil
	})
}

func (p *program) setStrategy(name string, value any) {
	if p.overrides.Strategies == nil {
		p.overrides.Strategies = map[string]queuemanager.Setting{}
	}
	p.overrides.Strategies[name] = setting(value)
}

func setting(value any) queuemanager.Setting {
	text, _ := yaml.Marshal(value) // texts, and lists and maps of them, always encode
	return queuemanager.Setting(text)
}

// assign returns the setter of a flag whose value takes parsing.
func assign[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// filled refuses an empty value. That is usually a shell variable that is not set,
// and the default in its place would be the wrong broker, or every task.
func filled(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// arguments checks their number, and quotes the usage. A negative most is no limit.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc(args, hasPassword) {
			return errors.New("an argument is a URL with a password; give the broker with --url, and the queue by its name")
		}
		usage := cmd.Parent().CommandPath() + " " + cmd.Use
		if len(args) < least {
			return fmt.Errorf("too few arguments; the usage is: %s", usage)
		}
		if most >= 0 && len(args) > most {
			return fmt.Errorf("too many arguments, from %.40q on; the usage is: %s", args[most], usage)
		}
		return nil
	}
}

// hasPassword spots a broker's URL in the place of a name, which logs and errors quote.
func hasPassword(arg string) bool {
	address, err := url.Parse(arg)
	if err != nil {
		return false
	}
	_, has := address.User.Password()
	return has || address.Query().Has("password") || address.Query().Has("sentinel-password")
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return parse.Unknown("flag", "--"+unknown.GetSpecifiedName(), names)
}
