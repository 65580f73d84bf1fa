//go:build linux && cgo

// Package driver finds a node's NVIDIA driver and reads its GPUs through NVML.
package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/lookup"

	"github.com/gpuslice/gpuslice/cdi"
	"github.com/gpuslice/gpuslice/internal/logs"
)

const operatorRoot = "/run/nvidia/driver"

// ErrAbsent means that the node has no driver, as a node with no GPU hasn't.
var ErrAbsent = errors.New("no NVIDIA driver")

// Driver is an open NVML. One goroutine owns it.
type Driver struct {
	Version string
	// Root is where the driver is on the host.
	Root string

	lib      nvml.Interface
	hostRoot string
	events   nvml.EventSet
	// known holds what doesn't change while NVML is open, by index.
	known map[int]*Card
	// sampled is the time of each GPU's newest utilization sample, by index.
	sampled map[int]uint64
}

// Open loads NVML from a directory of the host, whose root is at hostRoot. With no directory
// it looks for the GPU Operator's driver, and then for the host's own.
func Open(hostRoot, root string) (*Driver, error) {
	roots := []string{root}
	if root == "" {
		roots = []string{operatorRoot, "/"}
	}
	for _, root := range roots {
		found, err := lookup.NewLibraryLocator(lookup.WithRoot(filepath.Join(hostRoot, root)), lookup.WithLogger(logs.NVIDIA{})).Locate("libnvidia-ml.so.1")
		if err == nil && len(found) > 0 {
			return load(hostRoot, root, found[0])
		}
	}
	return nil, fmt.Errorf("%w: libnvidia-ml.so.1 is not under %v; if this node has GPUs, install the driver or set --driver-root", ErrAbsent, roots)
}

func load(hostRoot, root, library string) (*Driver, error) {
	d := &Driver{Root: root, hostRoot: hostRoot, lib: nvml.New(nvml.WithLibraryPath(library)), known: map[int]*Card{}, sampled: map[int]uint64{}}
	switch ret := d.lib.Init(); ret {
	case nvml.SUCCESS:
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return nil, fmt.Errorf("%w: its kernel module is not loaded; if this node has GPUs, check that nvidia-smi works on it", ErrAbsent)
	default:
		return nil, fmt.Errorf("NVML in %s fails with %w: check that nvidia-smi works on the node", library, ret)
	}
	d.Version, _ = d.lib.SystemGetDriverVersion() // The CDI spec can't be made without it, and says so.
	if d.has("nvmlEventSetCreate") {
		if events, ret := d.lib.EventSetCreate(); ret == nvml.SUCCESS {
			d.events = events
		}
	}
	return d, nil
}

// has must guard every optional call: a missing symbol ends the process.
func (d *Driver) has(symbol string) bool { return d.lib.Extensions().LookupSymbol(symbol) == nil }

// Close unloads NVML.
func (d *Driver) Close() {
	if d.events != nil {
		_ = d.events.Free()
	}
	_ = d.lib.Shutdown()
}

// Spec generates the CDI spec for some GPUs. hook is the path of nvidia-cdi-hook on the host.
func (d *Driver) Spec(hook string, uuids []string) (*cdi.Spec, map[string]error, error) {
	layout := cdi.Layout{HostRoot: d.hostRoot, DriverRoot: filepath.Join(d.hostRoot, d.Root), DevRoot: d.hostRoot, Hook: hook}
	// The Operator's driver container has a /dev of its own.
	if _, err := os.Stat(filepath.Join(layout.DriverRoot, "dev", "nvidiactl")); err == nil {
		layout.DevRoot = layout.DriverRoot
	}
	return cdi.Generate(d.lib, layout, uuids)
}
