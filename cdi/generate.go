//go:build linux && cgo

package cdi

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/gpuslice/gpuslice/internal/logs"
)

// Layout says where a node's driver is.
type Layout struct {
	// HostRoot is where this process sees the host's root. DriverRoot and DevRoot are below it.
	HostRoot, DriverRoot, DevRoot string
	// Hook is the path of nvidia-cdi-hook on the host.
	Hook string
}

var gpuNode = regexp.MustCompile(`^/dev/nvidia[0-9]+$`)

// Generate returns the spec for some GPUs. A GPU that fails is left out, with its error.
func Generate(lib nvml.Interface, layout Layout, uuids []string) (spec *Spec, failed map[string]error, err error) {
	namer, err := nvcdi.NewDeviceNamer(nvcdi.DeviceNameStrategyUUID)
	if err != nil {
		return nil, nil, fmt.Errorf("naming CDI devices: %w", err)
	}
	generator, err := nvcdi.New(
		nvcdi.WithMode(nvcdi.ModeNvml), nvcdi.WithNvmlLib(lib), nvcdi.WithLogger(logs.NVIDIA{}),
		nvcdi.WithDriverRoot(layout.DriverRoot), nvcdi.WithDevRoot(layout.DevRoot), nvcdi.WithNVIDIACDIHookPath(layout.Hook),
		nvcdi.WithVendor(vendor), nvcdi.WithClass(class), nvcdi.WithDeviceNamers(namer),
		// NRI can't add groups, and both ways of injecting must give the same container.
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils, nvcdi.FeatureNoAdditionalGIDsForDeviceNodes),
		// That hook takes a memory limit from the pod's own environment.
		nvcdi.WithDisabledHooks("apply-cuda-memory-limits"),
	)
	if err != nil {
		return nil, nil, fmt.Errorf("generating the CDI spec: %w", err)
	}
	common, err := generator.GetCommonEdits()
	if err != nil {
		return nil, nil, fmt.Errorf("generating the CDI spec: %w: check that the whole driver is under --driver-root", err)
	}
	// The toolkit leaves out a missing device node without a word, and CUDA would then fail.
	for _, path := range []string{"/dev/nvidiactl", "/dev/nvidia-uvm"} {
		if !slices.ContainsFunc(common.DeviceNodes, func(n *specs.DeviceNode) bool { return n.Path == path }) {
			return nil, nil, fmt.Errorf("the device node %s is missing: run 'nvidia-modprobe -u -c=0' on the node", path)
		}
	}
	raw := &specs.Spec{Kind: vendor + "/" + class, ContainerEdits: *common.ContainerEdits}
	failed = map[string]error{}
	for _, uuid := range uuids {
		devices, err := generator.GetDeviceSpecsByID(uuid)
		if err == nil && (len(devices) != 1 || !slices.ContainsFunc(devices[0].ContainerEdits.DeviceNodes, func(n *specs.DeviceNode) bool { return gpuNode.MatchString(n.Path) })) {
			err = errors.New("its device node is missing: run nvidia-smi once on the node")
		}
		if err != nil {
			failed[uuid] = err
			continue
		}
		raw.Devices = append(raw.Devices, devices...)
	}
	return &Spec{raw}, failed, finish(raw, layout.HostRoot)
}

// finish rewrites paths for the runtime, which sees the host's root as /.
func finish(raw *specs.Spec, hostRoot string) (err error) {
	if hostRoot != "/" {
		if err := root.New(root.WithRoot(hostRoot), root.WithTargetRoot("/")).Transform(raw); err != nil {
			return fmt.Errorf("generating the CDI spec: %w", err)
		}
	}
	// With the type given, applying the edits needs no look at the host's /dev.
	nodes := slices.Clone(raw.ContainerEdits.DeviceNodes)
	for _, d := range raw.Devices {
		nodes = append(nodes, d.ContainerEdits.DeviceNodes...)
	}
	for _, node := range nodes {
		node.Type = "c"
	}
	if raw.Version, err = specs.MinimumRequiredVersion(raw); err != nil {
		return fmt.Errorf("generating the CDI spec: %w", err)
	}
	return nil
}
