package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/scenario"
	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/scheduler"
)

// mostPodsListed is where the table of pods gives way to a summary.
const mostPodsListed = 100

type simulationResults struct {
	Results []scheduler.Outcome `json:"results"`
}

func simulateCommand() *cli.Command {
	return &cli.Command{
		Name: "simulate", Usage: "show where some pods would land on some nodes, with no cluster",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "nodes", Usage: "a `FILE` of nodes, - for stdin, or a shorthand such as 4x8x80Gi"},
			&cli.StringFlag{Name: "pods", Usage: "a `FILE` of pods and workloads, or - for stdin"},
			&cli.StringSliceFlag{Name: "policy", Value: cli.NewStringSlice("compact", "binpack", "spread"), Usage: "a policy to compare, or the baseline bestfit; may be repeated"},
			&cli.Uint64Flag{Name: "seed", Usage: "shuffle the pods with this seed", DefaultText: "file order", Base: 10},
			&cli.Float64Flag{Name: "demand", Usage: "with --seed, pad or thin the pods to this `PERCENT` of the GPUs", DefaultText: "as they are"},
			&cli.IntFlag{Name: "turnover", Usage: "with --demand, let `N` times as many pods follow while earlier ones finish", Base: 10},
			&cli.BoolFlag{Name: "least-allocated", Usage: "place pods that need no GPU as kube-scheduler would", DisableDefaultText: true},
			outputFlag(),
		}, parserFlags()...),
		Action: simulate,
	}
}

func simulate(c *cli.Context) error {
	var policies []api.Policy
	for _, name := range c.StringSlice("policy") {
		policy, err := policyFrom("policy", name)
		if strings.EqualFold(name, string(scheduler.BestFit)) {
			policy, err = scheduler.BestFit, nil
		}
		if err != nil {
			return err
		}
		policies = append(policies, policy)
	}
	s, err := readSimulation(c)
	if err != nil {
		return err
	}
	var results simulationResults
	for _, policy := range policies {
		var finish func()
		s.Progress, finish = progress(string(policy))
		outcome, err := s.Run(c.Context, policy)
		if finish(); err != nil {
			return err
		}
		results.Results = append(results.Results, outcome)
	}
	return show(c, results, printSimulation)
}

func readSimulation(c *cli.Context) (s scheduler.Simulation, err error) {
	nodes, pods := c.String("nodes"), c.String("pods")
	if nodes == "" || pods == "" {
		return s, errors.New("pass both --nodes and --pods, as in: gpuslice simulate --nodes 4x8x80Gi --pods pods.yaml")
	}
	if s.Parser, err = parserFrom(c); err != nil {
		return s, err
	}
	input := scenario.Scenario{Parser: s.Parser, Stdin: c.App.Reader}
	if err = input.ReadNodes(nodes); err == nil && pods != nodes {
		err = input.Read(pods)
	}
	if err != nil {
		return s, err
	}
	for _, note := range input.Skipped {
		line(c.App.ErrWriter, "%s", note)
	}
	var nodeCount int
	if s.Cluster, nodeCount = input.Cluster(); nodeCount == 0 {
		return s, fmt.Errorf("%s has no nodes: pass the output of kubectl get nodes -o yaml, or a shorthand such as 4x8x80Gi", nodes)
	}
	if s.Pods = input.Pods(); len(s.Pods) == 0 {
		return s, fmt.Errorf("%s has no pods: pass Pods, Deployments, StatefulSets or Jobs", pods)
	}
	if c.IsSet("seed") {
		s.Seed = new(c.Uint64("seed"))
	}
	s.Demand, s.Turnover, s.LeastAllocated = c.Float64("demand"), c.Int("turnover"), c.Bool("least-allocated")
	return s, nil
}

// progress shows a line on a terminal once a run has taken a while, and finish clears it.
func progress(what string) (report func(done, total int), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil, func() {}
	}
	const clearLine, every = "\r\x1b[K", 250 * time.Millisecond
	due := time.Now().Add(every)
	return func(done, total int) {
		if time.Now().After(due) {
			due = time.Now().Add(every)
			fmt.Fprintf(os.Stderr, "%s%s: %d of %d pods", clearLine, what, done, total)
		}
	}, func() { fmt.Fprint(os.Stderr, clearLine) }
}

func printSimulation(w io.Writer, all simulationResults) {
	results := all.Results
	if pods := len(results[0].Placements) + len(results[0].Unplaced); pods <= mostPodsListed {
		printPlaces(w, results)
	} else {
		line(w, "%s; -o json lists where each lands.", text.Count(pods, "pod"))
	}
	line(w, "")
	t := table{{""}, {"Pods placed"}, {"Pods unplaced"}, {"GPU allocated"}, {"GPU stranded"}, {"Demand refused"}}
	for _, r := range results {
		percent := func(p float64) string { return fmt.Sprintf("%.2f%%", p) }
		for i, cell := range []string{
			strings.ToUpper(r.Policy), strconv.Itoa(len(r.Placements)), strconv.Itoa(len(r.Unplaced)),
			percent(r.AllocatedPercent), percent(r.StrandedPercent), percent(r.RefusedPercent),
		} {
			t[i] = append(t[i], cell)
		}
	}
	t.print(w)
	for _, r := range results {
		shown := len(r.Unplaced)
		if len(r.Placements)+shown > mostPodsListed {
			shown = min(shown, 3)
		}
		if shown > 0 {
			line(w, "")
			line(w, "Unplaced under %s (%d of %d):", r.Policy, shown, len(r.Unplaced))
		}
		for _, u := range r.Unplaced[:shown] {
			line(w, "  %s: %s", u.Pod, u.Reason)
		}
	}
}

func printPlaces(w io.Writer, results []scheduler.Outcome) {
	t := table{{"POD"}}
	for column, r := range results {
		t[0] = append(t[0], strings.ToUpper(r.Policy))
		put := func(pod, place string) {
			// Two workloads of one name have pods of one name.
			i := slices.IndexFunc(t, func(cells []string) bool { return cells[0] == pod && len(cells) == column+1 })
			if i < 0 {
				i, t = len(t), append(t, []string{pod})
			}
			t[i] = append(t[i], place)
		}
		for _, p := range r.Placements {
			if len(p.GPUs) == 0 {
				put(p.Pod, p.Node)
			} else {
				put(p.Pod, p.Node+" GPU "+strings.ReplaceAll(strings.Trim(fmt.Sprint(p.GPUs), "[]"), " ", ","))
			}
		}
		for _, u := range r.Unplaced {
			put(u.Pod, "-")
		}
	}
	t.print(w)
}
