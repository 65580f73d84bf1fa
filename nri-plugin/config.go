// Package nriplugin runs on each node. It publishes the GPUs, gives each container its grant
// through the runtime's NRI, and watches health and usage. It needs Linux and cgo.
package nriplugin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuslice/gpuslice/api"
)

// Host says where things are on a node. Doctor and Inspect need only this.
type Host struct {
	NodeName string
	// Root is where this process sees the host's root, which it only reads.
	Root string
	// These are paths of the host, read through Root. An empty one is looked for.
	DriverRoot, CRISocket, RuntimeConfig, KubeletDir string
	// These have the same path here as on the host.
	NRISocket, CDIDir, StateDir string
	// Limiter is [BuiltinLimiter], [NoLimiter], or the path of HAMi-core's libvgpu.so on the host.
	Limiter string
	// Namespace holds the Leases.
	Namespace string
	Parser    api.Parser
}

// The limiters that aren't paths.
const (
	BuiltinLimiter = "builtin"
	NoLimiter      = "none"
)

// Offer is how a node's GPUs are offered.
type Offer struct {
	Slots         int      `json:"slots"`
	MemoryScaling float64  `json:"memoryScaling"`
	ExcludeGPUs   []string `json:"excludeGPUs"`
	// UnifiedMemory is the size of a GPU that has no memory of its own. At 0 it is skipped.
	UnifiedMemory api.MiB `json:"unifiedMemoryMiB"`
}

// Injection is how CDI edits reach a container.
type Injection string

// Runtime leaves the edits to the runtime, and Expand sends them itself. Auto goes by the
// runtime's version.
const (
	InjectAuto    Injection = "auto"
	InjectRuntime Injection = "runtime"
	InjectExpand  Injection = "expand"
)

// Overuse is what happens to a container that stays above its grant.
type Overuse string

// Both write an event.
const (
	OveruseWarn  Overuse = "warn"
	OveruseEvict Overuse = "evict"
)

// Config is the daemon's configuration.
type Config struct {
	Host
	Offer
	// NodeOverrides is a JSON object from node name to the fields of Offer that differ there.
	NodeOverrides string
	Taint         bool

	Injection        Injection
	RequireValidator bool
	// VisibleDevicesNamespaces may reach GPUs through NVIDIA_VISIBLE_DEVICES with no grant.
	VisibleDevicesNamespaces []string
	// UnlimitedNamespaces get slices with no limiter.
	UnlimitedNamespaces []string
	ContextMemory       api.MiB

	ProbeInterval, QuietPeriod, OveruseGrace, LeaseDuration time.Duration
	OnOveruse                                               Overuse

	// Listen is the address for metrics and probes. Empty means none.
	Listen      string
	HAMiMetrics bool
}

// complete applies this node's overrides and checks the result.
func (c *Config) complete() error {
	if c.NodeOverrides != "" {
		var nodes map[string]json.RawMessage
		err := json.Unmarshal([]byte(c.NodeOverrides), &nodes)
		if own, ok := nodes[c.NodeName]; ok {
			decoder := json.NewDecoder(bytes.NewReader(own))
			decoder.DisallowUnknownFields()
			err = decoder.Decode(&c.Offer)
		}
		if err != nil {
			return fmt.Errorf(`--node-overrides: %w: write it as {"NODE":{"slots":20,"memoryScaling":1.5,"excludeGPUs":["GPU-..."]}}`, err)
		}
	}
	check := func(ok bool, message string) error {
		if ok {
			return nil
		}
		return errors.New(message)
	}
	return cmp.Or(
		check(c.NodeName != "", "the node's name is unknown: pass --node-name"),
		check(c.Slots >= 1 && c.Slots <= api.MaxSlots, fmt.Sprintf("--slots is %d: pass 1 to %d", c.Slots, api.MaxSlots)),
		check(c.MemoryScaling >= 0.01 && c.MemoryScaling <= api.MaxMemoryScaling, fmt.Sprintf("--memory-scaling is %g: pass 0.01 to %d", c.MemoryScaling, api.MaxMemoryScaling)),
		check(!slices.ContainsFunc(c.ExcludeGPUs, func(s string) bool { return !strings.HasPrefix(s, "GPU-") }), "--exclude-gpu takes UUIDs, since indexes change: see nvidia-smi -L"),
		check(c.UnifiedMemory >= 0 && c.UnifiedMemory <= 1<<22 && c.ContextMemory >= 0, "--unified-memory and --context-memory take MiB, from 0 to 4194304"),
		check(slices.Contains([]Injection{InjectAuto, InjectRuntime, InjectExpand}, c.Injection), fmt.Sprintf("--cdi-injection is %q: pass auto, runtime or expand", c.Injection)),
		check(c.OnOveruse == OveruseWarn || c.OnOveruse == OveruseEvict, fmt.Sprintf("--on-overuse is %q: pass warn or evict", c.OnOveruse)),
		check(c.Limiter == BuiltinLimiter || c.Limiter == NoLimiter || filepath.IsAbs(c.Limiter), fmt.Sprintf("--limiter is %q: pass builtin, none or an absolute path", c.Limiter)),
		check(filepath.IsAbs(c.StateDir), "--state-dir is mounted into containers: pass an absolute path"),
		check(c.ProbeInterval >= 100*time.Millisecond, "--probe-interval is too short: pass at least 100ms"),
		check(c.LeaseDuration >= 3*time.Second, "--lease-duration is too short: pass at least 3s"),
	)
}

// shipped returns the path of a file that comes with this program, in the same directory.
func shipped(name string) string {
	self, _ := os.Executable() // On failure the error that names the missing file follows.
	return filepath.Join(filepath.Dir(self), name)
}
