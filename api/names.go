// Package api holds what gpuslice's processes say to each other: requests, inventories and
// grants, with their parsers. It does no I/O.
package api

import corev1 "k8s.io/api/core/v1"

// Annotations that gpuslice writes.
const (
	// InventoryAnnotation is a node's [Inventory].
	InventoryAnnotation = "gpuslice.io/inventory"
	// FreeAnnotation is a line for people about what a node has left. No program reads it.
	FreeAnnotation = "gpuslice.io/free"
	// ResizedAnnotation is a node's [Resized].
	ResizedAnnotation = "gpuslice.io/resized"
	// GrantAnnotation is a pod's [Grant].
	GrantAnnotation = "gpuslice.io/grant"
	// FenceAnnotation is written to a pending pod to void any Binding still in flight for it.
	FenceAnnotation = "gpuslice.io/fence"
)

const (
	// CordonAnnotation lists the UUIDs of a node's GPUs that take no new slices.
	CordonAnnotation = "hami.io/device-cordon"
	// TaintKey is the optional taint that keeps other schedulers' pods off gpuslice's nodes.
	TaintKey = "gpuslice.io/gpu"
	// PluginName is the name under which the node plugin registers with NRI.
	PluginName = "gpuslice"
	// LeasePrefix, followed by a node's name, names the Lease of that node's plugin.
	LeasePrefix = "gpuslice-node-"
)

// Names are the resource names of the main request grammar, which sites may rename.
type Names struct {
	GPU              corev1.ResourceName
	Memory           corev1.ResourceName
	MemoryPercentage corev1.ResourceName
	Cores            corev1.ResourceName
	Priority         corev1.ResourceName
}

// DefaultNames returns the nvidia.com names.
func DefaultNames() Names {
	return Names{
		GPU:              "nvidia.com/gpu",
		Memory:           "nvidia.com/gpumem",
		MemoryPercentage: "nvidia.com/gpumem-percentage",
		Cores:            "nvidia.com/gpucores",
		Priority:         "nvidia.com/priority",
	}
}

// asking lists the names that ask for a GPU.
func (n Names) asking() []corev1.ResourceName {
	return []corev1.ResourceName{n.GPU, n.Memory, n.MemoryPercentage, n.Cores}
}
