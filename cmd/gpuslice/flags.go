package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler"
)

// env names a flag's variable: --node-name has GPUSLICE_NODE_NAME.
func env(flag string) []string {
	return []string{"GPUSLICE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))}
}

func stringFlag(name, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: value, Usage: usage, EnvVars: env(name)}
}

func listFlag(name, usage string, value ...string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Value: cli.NewStringSlice(value...), Usage: usage + "; may be repeated", EnvVars: env(name)}
}

func boolFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, EnvVars: env(name), DisableDefaultText: true}
}

func intFlag(name string, value int, usage string) cli.Flag {
	return &cli.IntFlag{Name: name, Value: value, Usage: usage, EnvVars: env(name), Base: 10}
}

func durationFlag(name string, value time.Duration, usage string) cli.Flag {
	return &cli.DurationFlag{Name: name, Value: value, Usage: usage, EnvVars: env(name)}
}

// list drops the blanks that an empty variable gives.
func list(c *cli.Context, name string) []string {
	return slices.DeleteFunc(slices.Clone(c.StringSlice(name)), func(s string) bool { return s == "" })
}

// ownNamespaceFlag is for the commands that have no use for a pod's namespace.
func ownNamespaceFlag() cli.Flag {
	flag := stringFlag("namespace", "gpuslice", "the namespace of gpuslice's Leases")
	flag.Aliases = []string{"n"}
	return flag
}

func leaseNamespaceFlag() cli.Flag {
	return &cli.StringFlag{Name: "lease-namespace", Value: "gpuslice", Usage: "the namespace of gpuslice's Leases", EnvVars: env("namespace")}
}

func podNamespaceFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: usage}
}

func daemonFlags(leaseDuration time.Duration) []cli.Flag {
	return []cli.Flag{
		stringFlag("listen", "", "the address for /metrics, /healthz and /readyz, such as :9394"),
		boolFlag("hami-metrics", "also export HAMi's metric names"),
		durationFlag("lease-duration", leaseDuration, "how long a renewal of the Lease counts"),
	}
}

func parserFlags() []cli.Flag {
	names := api.DefaultNames()
	return []cli.Flag{
		stringFlag("resource-gpu", string(names.GPU), "the name for a number of GPUs"),
		stringFlag("resource-gpumem", string(names.Memory), "the name for memory"),
		stringFlag("resource-gpumem-percentage", string(names.MemoryPercentage), "the name for a percentage of memory"),
		stringFlag("resource-gpucores", string(names.Cores), "the name for cores"),
		stringFlag("resource-priority", string(names.Priority), "the name for HAMi's priority, which has no effect"),
		intFlag("gpu-memory-factor", 1, "MiB in one unit of volcano.sh/vgpu-memory"),
		intFlag("hami-memory-factor", 1, "MiB in one unit of gpumem, in limits and quotas"),
	}
}

func parserFrom(c *cli.Context) (parser api.Parser, err error) {
	var seen []string
	name := func(flag string) corev1.ResourceName {
		value := c.String(flag)
		if len(validation.IsQualifiedName(value)) > 0 || !strings.Contains(value, "/") || slices.Contains(seen, value) {
			err = fmt.Errorf("--%s is %q: pass a name of its own with a domain, such as example.com/gpumem", flag, value)
		}
		seen = append(seen, value)
		return corev1.ResourceName(value)
	}
	factor := func(flag string) api.MiB {
		if c.Int(flag) < 1 || c.Int(flag) > 1<<20 {
			err = fmt.Errorf("--%s is %d: pass 1 to %d", flag, c.Int(flag), 1<<20)
		}
		return api.MiB(c.Int(flag))
	}
	parser = api.Parser{
		Names: api.Names{
			GPU: name("resource-gpu"), Memory: name("resource-gpumem"), MemoryPercentage: name("resource-gpumem-percentage"),
			Cores: name("resource-gpucores"), Priority: name("resource-priority"),
		},
		HAMiMemoryFactor: factor("hami-memory-factor"), VolcanoMemoryFactor: factor("gpu-memory-factor"),
	}
	return parser, err
}

func settingsFlags() []cli.Flag {
	return append([]cli.Flag{
		stringFlag("node-policy", string(api.Compact), "how to choose a node: compact, binpack or spread"),
		stringFlag("gpu-policy", string(api.Compact), "how to choose among a node's GPUs: compact, binpack or spread"),
	}, parserFlags()...)
}

func settingsFrom(c *cli.Context) (s scheduler.Settings, err error) {
	if s.NodePolicy, err = policyFrom("node-policy", c.String("node-policy")); err != nil {
		return s, err
	}
	if s.GPUPolicy, err = policyFrom("gpu-policy", c.String("gpu-policy")); err != nil {
		return s, err
	}
	s.Parser, err = parserFrom(c)
	return s, err
}

func policyFrom(flag, name string) (policy api.Policy, err error) {
	if err := policy.UnmarshalText([]byte(name)); err != nil {
		return "", fmt.Errorf("--%s %q %w", flag, name, err)
	}
	return policy, nil
}
