// Bench measures slmq beside its peers, and prints a Markdown table. Run it with
// "make bench", which installs BullMQ first; ARGS=-h lists the flags, whose paths
// start in this directory.
//
// Each measurement has new servers and new processes. The systems of a case take
// turns, and a different one goes first in each round.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/bench/internal/systems"
)

// buildDir also holds the SQLite files: the system's temporary directory may be
// in memory, where a sync costs nothing.
const buildDir = "build"

type options struct {
	cases, brokers, systems string
	rounds                  int
	scale                   float64
	timeout                 time.Duration
	profile, results, chart string
}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.cases, "cases", "main", "a `list` of sets and cases, or all:"+describeSets())
	flag.StringVar(&o.brokers, "brokers", strings.Join(brokers, ","), "a `list` of brokers")
	flag.StringVar(&o.systems, "systems", strings.Join(allSystems, ","), "a `list` of systems; plain is slmq without a case's feature")
	flag.IntVar(&o.rounds, "rounds", 3, "how often to measure each")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the number of tasks by this")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "fail a measurement that takes longer")
	flag.StringVar(&o.profile, "cpuprofile", "", "write the CPU profile of slmq's last timed span to `file` (not in the cli cases)")
	flag.StringVar(&o.results, "results", "results.jsonl", "append each measurement to `file`")
	flag.StringVar(&o.chart, "chart", buildDir+"/performance.svg", "draw the main cases in `file`")
	child := flag.String("child", "", "internal: be the measured process of a `spec`")
	flag.Parse()

	var err error
	if *child != "" {
		err = beChild(context.Background(), *child)
	} else {
		err = o.run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func beChild(ctx context.Context, text string) error {
	var spec load.Spec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	system, err := systems.Open(ctx, spec)
	if err != nil {
		return err
	}
	return load.Run(ctx, spec, system)
}

func (o options) run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	contests, err := o.plan()
	if err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(buildDir, 0o755), buildSlmq(contests)); err != nil {
		return err
	}
	results, err := os.OpenFile(o.results, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer results.Close()

	began := time.Now()
	var errs []error
	for round := range o.rounds {
		for _, c := range contests {
			for i := 0; i < len(c.systems) && ctx.Err() == nil; i++ {
				system := c.systems[(i+round)%len(c.systems)]
				result := result{Run: began, Round: round + 1, Case: c.name, Broker: c.broker, System: system}
				errs = append(errs, o.measure(ctx, c, &result), json.NewEncoder(results).Encode(result))
			}
		}
	}
	printTable(os.Stdout, contests)
	printCPU(os.Stdout, contests)
	fmt.Printf("\nMedians (and ranges) with -rounds %d -scale %g, on %d cores of %s/%s with %s, in %s.\n",
		o.rounds, o.scale, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), time.Since(began).Round(time.Second))
	printRoundTrip(os.Stdout, contests)
	return errors.Join(append(errs, writeChart(o.chart, contests))...)
}

// contest is a case on one broker.
type contest struct {
	benchmark
	broker  string
	systems []string
	figures map[string][]figures // by system, one for each round
}

var allSystems = []string{slmq, "asynq", "bullmq", "river", "goqite", "go-beanstalk", plain, "xargs"}

func (o options) plan() (contests []*contest, err error) {
	var all []benchmark
	members := map[string]string{}
	for _, set := range sets {
		all = append(all, set.cases...)
		members[set.name] = names(set.cases)
	}
	members["all"] = names(all)
	list := strings.Split(o.cases, ",")
	for i, name := range list {
		list[i] = cmp.Or(members[name], name)
	}
	cases, err1 := choose(strings.Join(list, ","), strings.Split(names(all), ","))
	onBrokers, err2 := choose(o.brokers, brokers)
	wanted, err3 := choose(o.systems, allSystems)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	for _, b := range all {
		for _, broker := range onBrokers {
			systems := slices.DeleteFunc(append([]string{slmq}, b.rivals[broker]...), func(s string) bool { return !slices.Contains(wanted, s) })
			if slices.Contains(cases, b.name) && len(systems) > 0 && (b.brokers == nil || slices.Contains(b.brokers, broker)) {
				contests = append(contests, &contest{b, broker, systems, map[string][]figures{}})
			}
		}
	}
	if len(contests) == 0 || o.rounds < 1 || o.scale <= 0 || flag.NArg() > 0 {
		return nil, errors.New("these arguments select nothing to measure; see -h")
	}
	return contests, nil
}

func choose(list string, known []string) ([]string, error) {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func describeSets() (text string) {
	for _, set := range sets {
		text += "\n" + set.name + " = " + names(set.cases)
	}
	return text
}

func names(set []benchmark) string {
	var list []string
	for _, b := range set {
		list = append(list, b.name)
	}
	return strings.Join(list, ",")
}
