package main

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/api"
	nriplugin "github.com/gpuslice/gpuslice/nri-plugin"
)

func pluginCommand() *cli.Command {
	return &cli.Command{
		Name: "nri-plugin", Usage: "run the node plugin", Category: "daemons",
		Flags: slices.Concat(clientFlags(), daemonFlags(30*time.Second), []cli.Flag{
			ownNamespaceFlag(),
			intFlag("slots", 10, "slices that one GPU can take"),
			&cli.Float64Flag{Name: "memory-scaling", Value: 1, Usage: "what slices may add up to, as a multiple of a GPU's memory", EnvVars: env("memory-scaling")},
			listFlag("exclude-gpu", "the UUID of a GPU not to offer"),
			intFlag("unified-memory", 0, "MiB to offer on a GPU that has no memory of its own"),
			stringFlag("node-overrides", "", `those four for single nodes, as {"NODE":{"slots":20,"memoryScaling":1.5,"excludeGPUs":[],"unifiedMemoryMiB":0}}`),
			boolFlag("taint", "taint the node with "+api.TaintKey+" while it has GPUs"),
			stringFlag("cdi-injection", string(nriplugin.InjectAuto), "who applies the CDI edits: auto, runtime or expand"),
			boolFlag("require-validator", "offer nothing unless NRI's validator is on"),
			listFlag("visible-devices-namespace", "a namespace whose containers may use NVIDIA_VISIBLE_DEVICES with no grant"),
			listFlag("unlimited-namespace", "a namespace whose slices get no limiter"),
			intFlag("context-memory", 0, "MiB that the limiter charges for a CUDA context until NVML has measured it"),
			stringFlag("on-overuse", string(nriplugin.OveruseWarn), "for a container that stays above its grant: warn or evict"),
			durationFlag("overuse-grace", 30*time.Second, "how long a container may stay above its grant"),
			durationFlag("quiet-period", 5*time.Minute, "how long after its last fault a GPU is offered again"),
			durationFlag("probe-interval", 2*time.Second, "how often to read health and usage"),
		}, hostFlags()),
		Action: runPlugin,
	}
}

func runPlugin(c *cli.Context) error {
	host, err := hostFrom(c)
	if err != nil {
		return err
	}
	client, err := clientFrom(c)
	if err != nil {
		return err
	}
	return nriplugin.Run(c.Context, client, nriplugin.Config{
		Host: host,
		Offer: nriplugin.Offer{
			Slots: c.Int("slots"), MemoryScaling: c.Float64("memory-scaling"), ExcludeGPUs: list(c, "exclude-gpu"), UnifiedMemory: api.MiB(c.Int("unified-memory")),
		},
		NodeOverrides: c.String("node-overrides"), Taint: c.Bool("taint"),
		Injection: nriplugin.Injection(c.String("cdi-injection")), RequireValidator: c.Bool("require-validator"),
		VisibleDevicesNamespaces: list(c, "visible-devices-namespace"), UnlimitedNamespaces: list(c, "unlimited-namespace"),
		ContextMemory: api.MiB(c.Int("context-memory")), OnOveruse: nriplugin.Overuse(c.String("on-overuse")), OveruseGrace: c.Duration("overuse-grace"),
		ProbeInterval: c.Duration("probe-interval"), QuietPeriod: c.Duration("quiet-period"), LeaseDuration: c.Duration("lease-duration"),
		Listen: c.String("listen"), HAMiMetrics: c.Bool("hami-metrics"),
	})
}
