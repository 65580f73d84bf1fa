package ledger

import (
	"fmt"
	"hash/fnv"
	"math/bits"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
)

// NodeInfo is the part of a Node object that placement reads. It never changes.
type NodeInfo struct {
	// Node keeps only the name, labels, taints, cordon and declared features.
	corev1.Node
	Allocatable Resources
	MaxPods     int
	// Problem says why the node's inventory can't be read, and Withheld why it is empty.
	Problem, Withheld string
	Skipped           []api.SkippedGPU
	NoResize          bool
	// Resized is the node's acknowledgement of live resizes.
	Resized api.Resized
	gpus    []GPU
}

// GPU is one GPU of a node, and what is held on it.
type GPU struct {
	api.GPU
	Used     api.Usage
	Cordoned bool
	// Kind is equal for GPUs of the same model, memory and slots.
	Kind uint64
	// Links has a bit for each of the node's GPUs that this one reaches over NVLink.
	Links uint64
}

// NewNodeInfo condenses a Node. A broken inventory costs that node its GPUs and nothing else.
func NewNodeInfo(node *corev1.Node) *NodeInfo {
	info := &NodeInfo{
		Node: corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
			Spec:       corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
			Status:     corev1.NodeStatus{DeclaredFeatures: node.Status.DeclaredFeatures},
		},
		Allocatable: newResources(node.Status.Allocatable),
		MaxPods:     int(node.Status.Allocatable.Pods().Value()),
	}
	text, ok := node.Annotations[api.InventoryAnnotation]
	if !ok {
		return info
	}
	inv, err := api.ParseInventory(text)
	if err != nil {
		info.Problem = fmt.Sprintf("%v: restart the node's gpuslice plugin, which rewrites it", err)
	}
	info.Withheld, info.Skipped, info.NoResize = inv.Withheld, inv.Skipped, inv.NoResize
	if text, ok := node.Annotations[api.ResizedAnnotation]; ok {
		info.Resized, _ = api.ParseResized(text) // One that can't be read confirms nothing.
	}
	cordoned := api.CordonedGPUs(node.Annotations)
	for _, g := range inv.GPUs {
		kind := fnv.New64a()
		fmt.Fprint(kind, g.Model, g.Physical, g.Memory, g.Slots)
		gpu := GPU{GPU: g, Cordoned: slices.Contains(cordoned, g.UUID), Kind: kind.Sum64()}
		for i := range inv.GPUs {
			if slices.Contains(g.NVLink, inv.GPUs[i].UUID) || slices.Contains(inv.GPUs[i].NVLink, g.UUID) {
				gpu.Links |= 1 << i
			}
		}
		gpu.NVLink = nil
		info.gpus = append(info.gpus, gpu)
	}
	return info
}

// Same reports whether placement can't tell two versions apart, as after a heartbeat.
func (n *NodeInfo) Same(o *NodeInfo) bool {
	a, b := *n, *o
	a.ResourceVersion = b.ResourceVersion
	return reflect.DeepEqual(a, b)
}

func (n *NodeInfo) softTaints() int {
	if n != nil && slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }) {
		return 1
	}
	return 0
}

// Node is a node with its pods.
type Node struct {
	*NodeInfo
	name      string
	Pods      []*Pod
	GPUs      []GPU
	Requested Resources
	// Silent means that the node's plugin has stopped renewing its Lease.
	Silent bool
	// Unreadable counts pods here whose grants can't be read, so that nobody knows what is free.
	Unreadable int

	// Load is the sum of the held fractions of GPU memory, cores and slots.
	Load float64
	// LargestGap is the most memory that one more slice could get.
	LargestGap api.MiB
	// HasLinks says whether any two GPUs have NVLink.
	HasLinks bool
	// State is equal for nodes with the same GPUs and the same room left.
	State uint64
}

func (n *Node) setInfo(info *NodeInfo) {
	n.NodeInfo, n.GPUs = info, nil
	if info != nil {
		n.GPUs = slices.Clone(info.gpus)
	}
	n.HasLinks = slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Links != 0 })
	for _, p := range n.Pods {
		n.book(p, api.Usage.Plus)
	}
	n.summarize()
}

// Clone returns a copy on which pods can be added and removed for a trial.
func (n *Node) Clone() *Node {
	c := *n
	c.Pods, c.GPUs, c.Requested = slices.Clone(n.Pods), slices.Clone(n.GPUs), n.Requested.clone()
	return &c
}

// Add books a pod. Outside this package, call it only on a clone.
func (n *Node) Add(p *Pod) {
	n.Pods = append(n.Pods, p)
	n.change(p, +1, api.Usage.Plus)
}

// Remove undoes Add.
func (n *Node) Remove(p *Pod) {
	at := slices.Index(n.Pods, p)
	n.Pods = slices.Delete(n.Pods, at, at+1)
	n.change(p, -1, api.Usage.Minus)
}

func (n *Node) change(p *Pod, sign int, op func(api.Usage, api.Usage) api.Usage) {
	n.Requested.add(p.Resources, sign)
	if p.GrantProblem != "" {
		n.Unreadable += sign
	}
	n.book(p, op)
	n.summarize()
}

// book passes over slices on GPUs that the inventory lacks. They count again if those return.
func (n *Node) book(p *Pod, op func(api.Usage, api.Usage) api.Usage) {
	for _, h := range p.Holds {
		if i := n.GPUIndex(h.UUID); i >= 0 {
			n.GPUs[i].Used = op(n.GPUs[i].Used, h.Usage)
		}
	}
}

// GPUIndex returns a GPU's place in GPUs, or -1.
func (n *Node) GPUIndex(uuid string) int {
	for i := range n.GPUs {
		if n.GPUs[i].UUID == uuid {
			return i
		}
	}
	return -1
}

func (n *Node) summarize() {
	n.State = 0
	mixIn := func(values ...int64) {
		for _, v := range values {
			n.State = (bits.RotateLeft64(n.State, 29) ^ uint64(v)) * 0x9e3779b97f4a7c15
		}
	}
	if n.NodeInfo != nil {
		mixIn(int64(n.Allocatable.CPU-n.Requested.CPU), int64(n.Allocatable.RAM-n.Requested.RAM))
	}
	n.Load, n.LargestGap = 0, 0
	for i := range n.GPUs {
		g := &n.GPUs[i]
		n.Load += g.Load(g.Used) / float64(len(n.GPUs))
		if g.Healthy && !g.Cordoned {
			free := g.Free(g.Used)
			mixIn(int64(g.Kind), int64(free.Memory), int64(free.Cores), int64(free.Slots))
			n.LargestGap = max(n.LargestGap, g.LargestSlice(g.Used))
		}
	}
}

// Load returns the sum of the fractions of memory, cores and slots that used takes.
func (g *GPU) Load(used api.Usage) float64 {
	return float64(used.Memory)/float64(g.Memory) + float64(used.Cores)/float64(api.AllCores) + float64(used.Slots)/float64(g.Slots)
}

// Closed says why the node takes no new slices at all, or returns "".
func (n *Node) Closed() string {
	switch {
	case n.Problem != "":
		return n.Problem
	case n.Withheld != "":
		return n.Withheld
	case n.Silent:
		return "the gpuslice plugin is silent (check its pod and log)"
	case n.Unreadable > 0:
		return "a pod has a grant that this scheduler can't read (upgrade gpuslice, or delete that pod)"
	}
	return ""
}
