package main

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/scheduler"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name: "explain", ArgsUsage: "POD", Usage: "say why a pod waits and what would make it fit, or show its grant",
		Flags: slices.Concat(clientFlags(), []cli.Flag{outputFlag(), podNamespaceFlag("the pod's namespace"), leaseNamespaceFlag()}, settingsFlags()),
		Action: func(c *cli.Context) error {
			namespace, name := podArgument(c)
			if name == "" {
				return errors.New("name a pod, as in: gpuslice explain train-7 -n team-a")
			}
			settings, err := settingsFrom(c)
			if err != nil {
				return err
			}
			client, err := clientFrom(c)
			if err == nil && namespace == "" {
				namespace, _, err = kubeconfig(c).Namespace()
			}
			if err != nil {
				return err
			}
			explanation, err := scheduler.Explain(c.Context, client, settings, c.String("lease-namespace"), namespace, name)
			if err != nil {
				return err
			}
			return show(c, explanation, printExplanation)
		},
	}
}

func printExplanation(w io.Writer, e scheduler.Explanation) {
	var t table
	section := func(title string, lines ...string) {
		for _, l := range lines {
			t.row(title, l)
			title = ""
		}
	}
	var requests, grants, groups []string
	for _, name := range slices.Sorted(maps.Keys(e.Request)) {
		requests = append(requests, name+": "+e.Request[name])
	}
	for _, name := range slices.Sorted(maps.Keys(e.Grant)) {
		for _, s := range e.Grant[name] {
			grants = append(grants, name+": "+sliceSize(s.Memory, s.Cores, s.Whole)+" on "+s.UUID)
		}
	}
	for _, g := range e.Nodes {
		const named = 5
		names := strings.Join(g.Nodes[:min(len(g.Nodes), named)], ", ")
		if len(g.Nodes) > named {
			names += " and " + text.Count(len(g.Nodes)-named, "more node")
		}
		groups = append(groups, g.Reason+": "+names)
	}
	section("Pod", e.Pod)
	section("Request", requests...)
	if e.Reason == "" {
		section("State", e.Message)
	} else {
		section("Waits", e.Reason+": "+e.Message)
	}
	section("Grant", grants...)
	section("Nodes", groups...)
	if e.NearestMiss != "" {
		section("Nearest miss", e.NearestMiss)
	}
	section("To fit", e.Remedies...)
	t.print(w)
}
