package main

import (
	"cmp"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	nriplugin "github.com/gpuslice/gpuslice/nri-plugin"
)

const watchInterval = 2 * time.Second

type inspection struct {
	Containers []nriplugin.ContainerReport `json:"containers"`
}

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name: "inspect", ArgsUsage: "[POD]", Usage: "show what containers were granted, were given and use", Category: "on a node",
		Flags: append([]cli.Flag{
			outputFlag(), podNamespaceFlag("look only in this namespace"),
			&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "print again every 2 s", DisableDefaultText: true},
		}, hostFlags()...),
		Action: func(c *cli.Context) error {
			host, err := hostFrom(c)
			namespace, pod := podArgument(c)
			for err == nil {
				var reports []nriplugin.ContainerReport
				if reports, err = nriplugin.Inspect(c.Context, host, namespace, pod); err == nil {
					err = show(c, inspection{reports}, printInspection)
				}
				if !c.Bool("watch") || err != nil && c.Err() == nil {
					break
				}
				select {
				case <-c.Done():
					return nil
				case <-time.After(watchInterval):
				}
			}
			return err
		},
	}
}

// podArgument reads NAME, pod/NAME or NAMESPACE/NAME.
func podArgument(c *cli.Context) (namespace, name string) {
	prefix, name, qualified := strings.Cut(c.Args().First(), "/")
	switch {
	case !qualified:
		return c.String("namespace"), prefix
	case prefix == "pod" || prefix == "pods":
		return c.String("namespace"), name
	}
	return prefix, name
}

func printInspection(w io.Writer, result inspection) {
	if len(result.Containers) == 0 {
		line(w, "No container with a slice runs on this node.")
	}
	for _, r := range result.Containers {
		line(w, "%s/%s, container %s", r.Namespace, r.Pod, r.Container)
		if len(r.Granted) == 0 {
			line(w, "  granted   no GPU")
		}
		for _, s := range r.Granted {
			line(w, "  granted   %s: %s", s.UUID, sliceSize(s.Memory, s.Cores, s.Whole))
		}
		line(w, "  injected  %s", cmp.Or(strings.Join(r.Injected.Devices, " "), "no devices"))
		if len(r.Injected.Env) > 0 {
			line(w, "            %s", strings.Join(r.Injected.Env, " "))
		}
		if r.Injected.Limiter {
			line(w, "            the limiter")
		}
		for _, u := range r.InUse {
			line(w, "  in use    %s: %s, busy %d%% of the time", u.UUID, u.Memory, u.Utilization)
		}
		if r.Problem != "" {
			line(w, "  problem   %s", r.Problem)
		}
		line(w, "")
	}
}
