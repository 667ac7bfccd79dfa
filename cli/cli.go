// Package cli is slmq's command line: push, work, and the commands that look at
// queues and mend them. The stock binary is built on it, and so is an
// application's own, which adds its Go jobs.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/support/externaljob"
	"github.com/slmq/go-slmq/queuemanager"
)

// version is set by a release: -ldflags "-X github.com/slmq/go-slmq/cli.version=v1.2.3".
var version string

// Main runs the command line on an application, which is slmqfx.Module with
// adapters and jobs, and exits: with 0 on success, 1 on failure, and 2 on bad
// usage or configuration.
//
// Only "work", and a push to an offline queue, run the job factories and the
// application's lifecycle hooks. A slmqfx.Worker among the options gives way to
// the queues that "work" is given.
func Main(app ...fx.Option) {
	p := &program{
		name: strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"),
		app:  fx.Options(app...),
	}
	p.console = newConsole(os.Stderr)
	p.out = &output{Writer: bufio.NewWriter(p.console.share(os.Stdout)), terminal: isTerminal(os.Stdout)}
	os.Exit(p.run())
}

// program is one run of the command line.
type program struct {
	name    string
	app     fx.Option
	console *console
	out     *output

	file      string              // --config
	overrides queuemanager.Config // what the flags set
	external  externaljob.Spec    // the job of the command line, if any, and where commands write
	logLevel  string
	accepted  bool // the usage is right, and the command has begun
}

func (p *program) run() (status int) {
	cmd, err := p.root().ExecuteC()
	err = cmp.Or(err, p.out.Flush())
	if err == nil {
		return 0
	}
	if !p.accepted {
		p.tell(zap.ErrorLevel, fmt.Sprintf("%s\nRun '%s --help' for usage.", strings.TrimSpace(err.Error()), cmd.CommandPath()))
		return 2
	}
	p.tell(zap.ErrorLevel, err.Error())
	if _, usage := errors.AsType[usageError](err); usage || errors.Is(err, queuemanager.ErrConfig) || errors.Is(err, inspect.ErrInvalid) {
		return 2
	}
	return 1
}

// tell writes a remark or an error to standard error, whatever the log level. The
// fields are for programs, so only JSON has them.
func (p *program) tell(level zapcore.Level, text string, fields ...zap.Field) {
	_ = p.out.Flush() // run reports a failure
	if p.out.json {
		p.newLogger(level).Log(level, text, fields...)
	} else {
		fmt.Fprintf(p.console, "%s: %s\n", p.name, plainLines(text))
	}
}

// usageError is a fault in what the user gave, which no second try would mend.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func misused(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (p *program) root() *cobra.Command {
	root := &cobra.Command{
		Use:   p.name,
		Short: "Push, work and mend background jobs",
		Long: `Push, work and mend background jobs.

Settings come from flags, then SLMQ_* variables, then slmq.yaml. With none, every
queue lives in the file slmq.db of the current directory.`,
		Example: `  slmq push mail greet '{"to": "ann@example.com"}'
  slmq work mail --until-empty -- cat
  slmq stats`,
		Version:          buildVersion(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { p.accepted = true },
	}
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	p.commonFlags(root)

	addGroup(root, "Run tasks:", p.push(), p.work(), p.serve())
	addGroup(root, "Look at queues:", p.stats(), p.list(), p.failures(), p.show(), p.keys(), p.schedules(), p.dashboard())
	addGroup(root, "Mend them:", p.retry(), p.skip(), p.cancel(), p.edit(), p.delete(), p.purge(), p.pause(), p.resume(), p.sweep(), p.migrate())
	root.AddCommand(p.version())
	checkBuiltIns(root)
	p.nameExamples(root)
	return root
}

// nameExamples puts the program's own name in the examples of a command and of those below it.
func (p *program) nameExamples(cmd *cobra.Command) {
	cmd.Example = strings.ReplaceAll(cmd.Example, " slmq ", " "+p.name+" ")
	for _, sub := range cmd.Commands() {
		p.nameExamples(sub)
	}
}

// checkBuiltIns makes an unknown topic or shell bad usage. Left alone, cobra's own
// commands print their help and succeed.
func checkBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		case "completion":
			cmd.Args = func(*cobra.Command, []string) error {
				return errors.New("name the shell: bash, zsh, fish or powershell")
			}
			cmd.Run = func(*cobra.Command, []string) {} // cobra checks only a command that it can run
		}
	}
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

func (p *program) version() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			return p.out.result(map[string]string{"version": buildVersion()}, p.name+" "+buildVersion())
		},
	}
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// untilSignal returns a context that ends when the program is told to stop.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}
