package scheduler

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Status is every GPU of a cluster, and who holds it.
type Status struct {
	Nodes []NodeStatus `json:"nodes"`
	// Largest is nil if no GPU can take another slice.
	Largest *LargestSlice `json:"largestSlice"`
}

// LargestSlice is the most memory that one more slice could get, and where.
type LargestSlice struct {
	Node   string      `json:"node"`
	UUID   string      `json:"uuid"`
	Index  int         `json:"index"`
	Memory api.MiB     `json:"memoryMiB"`
	Cores  api.Percent `json:"cores"`
}

// NodeStatus is a node that has an inventory.
type NodeStatus struct {
	Name string `json:"name"`
	// Problem says why the node takes no new slices.
	Problem string           `json:"problem,omitempty"`
	GPUs    []GPUStatus      `json:"gpus"`
	Skipped []api.SkippedGPU `json:"skipped,omitempty"`
}

// GPUStatus is one GPU.
type GPUStatus struct {
	UUID  string `json:"uuid"`
	Index int    `json:"index"`
	Model string `json:"model"`
	// Unavailable says why the GPU takes no new slices.
	Unavailable  string   `json:"unavailable,omitempty"`
	Capacity     Amounts  `json:"capacity"`
	Granted      Amounts  `json:"granted"`
	Free         Amounts  `json:"free"`
	Foreign      api.MiB  `json:"foreignMiB"`
	LargestSlice api.MiB  `json:"largestSliceMiB"`
	Holders      []Holder `json:"holders"`
}

// Amounts are the three things that a GPU has to give.
type Amounts struct {
	Memory api.MiB     `json:"memoryMiB"`
	Cores  api.Percent `json:"cores"`
	Slots  int         `json:"slots"`
}

// Holder is a container with a slice.
type Holder struct {
	Namespace string      `json:"namespace"`
	Pod       string      `json:"pod"`
	Container string      `json:"container"`
	Memory    api.MiB     `json:"memoryMiB"`
	Cores     api.Percent `json:"cores"`
	Whole     bool        `json:"whole,omitempty"`
}

// ReadStatus recounts the cluster from its inventories and grants. It needs no running scheduler.
func ReadStatus(ctx context.Context, client kubernetes.Interface, leaseNamespace string) (Status, error) {
	cluster, err := readCluster(ctx, gpuSources(client, leaseNamespace), api.DefaultParser())
	if err != nil {
		return Status{}, err
	}
	status := Status{Nodes: []NodeStatus{}}
	for _, n := range snapshot(cluster) {
		node := nodeStatus(n)
		status.Nodes = append(status.Nodes, node)
		for _, g := range node.GPUs {
			if g.LargestSlice > 0 && (status.Largest == nil || g.LargestSlice > status.Largest.Memory) {
				status.Largest = &LargestSlice{node.Name, g.UUID, g.Index, g.LargestSlice, g.Free.Cores}
			}
		}
	}
	return status, nil
}

// readCluster builds a ledger in one pass, with no watch.
func readCluster(ctx context.Context, sources []source, parser api.Parser) (*ledger.Cluster, error) {
	cluster := ledger.New(parser)
	for _, s := range sources {
		err := s.each(ctx, func(object metav1.Object) {
			if lease, ok := object.(*coordinationv1.Lease); !ok {
				cluster.Apply(condense(object), false)
			} else if node, ok := leaseNode(lease); ok {
				cluster.SetSilent(node, !kube.LeaseLooksLive(lease, time.Now()))
			}
		})
		switch {
		case apierrors.IsForbidden(err) && s.resource != "nodes" && s.resource != "pods":
			slog.Warn("the answer leaves out what you may not read", "resource", s.resource)
		case err != nil:
			return nil, err
		}
	}
	return cluster, nil
}

// snapshot copies the nodes that have an inventory, less the room kept for nominated pods.
func snapshot(c *ledger.Cluster) []*ledger.Node {
	var nodes []*ledger.Node
	for _, n := range c.Nodes() {
		if len(n.GPUs)+len(n.Skipped) == 0 && n.Problem+n.Withheld == "" {
			continue
		}
		clone := n.Clone()
		for _, p := range n.Pods {
			if p.Nominated {
				clone.Remove(p)
			}
		}
		nodes = append(nodes, clone)
	}
	return nodes
}

func nodeStatus(n *ledger.Node) NodeStatus {
	amounts := func(u api.Usage) Amounts { return Amounts{u.Memory, u.Cores, u.Slots} }
	node := NodeStatus{Name: n.Name, Problem: n.Closed(), Skipped: n.Skipped, GPUs: make([]GPUStatus, len(n.GPUs))}
	if node.Problem == "" && n.Spec.Unschedulable {
		node.Problem = "the node is cordoned"
	}
	for i := range n.GPUs {
		g := &n.GPUs[i]
		s := GPUStatus{
			UUID: g.UUID, Index: g.Index, Model: g.Model, Foreign: g.Foreign, Holders: []Holder{},
			Capacity: Amounts{g.Memory, api.AllCores, g.Slots}, Granted: amounts(g.Used), Free: amounts(g.Free(g.Used)),
		}
		switch {
		case !g.Healthy:
			s.Unavailable = cmp.Or(g.Reason, "unhealthy")
		case g.Cordoned:
			s.Unavailable = "cordoned"
		case node.Problem != "":
			s.Unavailable = "node closed"
		default:
			s.LargestSlice = g.LargestSlice(g.Used)
		}
		node.GPUs[i] = s
	}
	for _, p := range slices.SortedFunc(slices.Values(n.Pods), func(a, b *ledger.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		for _, s := range p.Slices {
			if i := n.GPUIndex(s.UUID); i >= 0 {
				node.GPUs[i].Holders = append(node.GPUs[i].Holders, Holder{p.Namespace, p.Name, s.Container, s.Memory, s.Cores, s.Whole})
			}
		}
	}
	return node
}
