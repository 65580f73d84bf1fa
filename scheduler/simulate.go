package scheduler

import (
	"context"
	"math"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// BestFit is the baseline of Weng et al. Only a simulation can use it.
const BestFit api.Policy = "bestfit"

// Simulation is an imagined cluster, and the pods that come to it. Nothing is preempted.
type Simulation struct {
	Parser api.Parser
	// Cluster holds nodes, and any namespaces and quotas.
	Cluster []metav1.Object
	// Pods arrive in order, unless there is a seed. One with a nodeName is there already.
	Pods []*corev1.Pod
	// Seed, if set, shuffles the pods.
	Seed *uint64
	// Demand, if above 0, pads or thins them to that percentage of the GPUs' memory.
	Demand float64
	// Turnover is how many times as many pods then follow, while random earlier ones finish.
	Turnover int
	// LeastAllocated places the pods that need no GPU as kube-scheduler would.
	LeastAllocated bool
	// Progress, if set, is called for each pod.
	Progress func(done, total int)
}

// Outcome is what one policy made of a simulation. Percentages are of the GPUs' memory.
type Outcome struct {
	Policy           string  `json:"policy"`
	AllocatedPercent float64 `json:"allocatedPercent"`
	// StrandedPercent is free, but out of the reach of a random one of the GPU pods.
	StrandedPercent float64 `json:"strandedPercent"`
	// RefusedPercent is a percentage of the demand that arrived.
	RefusedPercent float64    `json:"refusedPercent"`
	Placements     []Placed   `json:"placements"`
	Unplaced       []Unplaced `json:"unplaced"`
	// Curve[i] is the percentage allocated when i percent had arrived.
	Curve []float64 `json:"curve"`
}

// Placed is a pod that found a node. GPUs are indexes.
type Placed struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	GPUs []int  `json:"gpus"`
}

// Unplaced is a pod that found none.
type Unplaced struct {
	Pod    string `json:"pod"`
	Reason string `json:"reason"`
}

// run is one policy's pass over the arrivals.
type run struct {
	Outcome
	cluster                               *ledger.Cluster
	capacity, allocated, arrived, refused api.MiB
}

// Run places the pods under one policy, for nodes and GPUs alike.
func (s Simulation) Run(ctx context.Context, policy api.Policy) (Outcome, error) {
	r := &run{Outcome: Outcome{Policy: string(policy), Placements: []Placed{}, Unplaced: []Unplaced{}}, cluster: ledger.New(s.Parser)}
	for _, object := range s.Cluster {
		r.cluster.Apply(condense(object), false)
	}
	for _, n := range r.cluster.Nodes() {
		for i := range n.GPUs {
			r.capacity += n.GPUs[i].Memory
		}
	}
	for _, object := range s.Pods {
		if object.Spec.NodeName != "" {
			r.add(ledger.NewPod(object))
		}
	}
	arrivals, err := s.arrivals(r.cluster, r.capacity)
	if err != nil {
		return Outcome{}, err
	}
	forGPUs := Settings{NodePolicy: policy, GPUPolicy: policy}.policies()
	if policy == BestFit {
		forGPUs = placement.Policies{Score: bestFit(r.cluster, s.random(1))}
	}
	forOthers := forGPUs
	if s.LeastAllocated {
		forOthers = placement.Policies{Score: leastAllocated}
	}
	for i, a := range arrivals {
		if err := ctx.Err(); err != nil {
			return Outcome{}, err
		}
		for _, uid := range a.finishing {
			if p := r.cluster.RemovePod(uid); p != nil {
				r.allocated -= p.Charge().Memory
			}
		}
		if len(a.pod.Request.Containers) > 0 {
			r.place(a, forGPUs)
		} else {
			r.place(a, forOthers)
		}
		if s.Progress != nil {
			s.Progress(i+1, len(arrivals))
		}
	}
	r.AllocatedPercent, r.RefusedPercent = percent(r.allocated, r.capacity), percent(r.refused, r.arrived)
	r.StrandedPercent = percent(stranded(r.cluster, arrivals, s.random(2)), r.capacity)
	return r.Outcome, nil
}

func (r *run) place(a arrival, policies placement.Policies) {
	var place placement.Placement
	misses := a.refusal
	if misses == nil {
		place, misses = placement.Place(r.cluster, a.pod, policies)
	}
	if r.arrived += a.size; misses != nil {
		r.refused += a.size
		r.Unplaced = append(r.Unplaced, Unplaced{displayName(a.pod.Pod), misses.String()})
	} else {
		r.add(a.pod.With(place.Grant, &a.pod.Object.Spec))
	}
	for r.capacity > 0 && len(r.Curve) <= min(int(100*r.arrived/r.capacity), maxDemand) {
		r.Curve = append(r.Curve, percent(r.allocated, r.capacity))
	}
}

func (r *run) add(p *ledger.Pod) {
	n := r.cluster.Node(p.Node)
	if n == nil {
		return
	}
	r.cluster.SetPod(p)
	placed := Placed{displayName(p), p.Node, []int{}}
	for i := range n.GPUs {
		for _, h := range p.Holds {
			if h.UUID == n.GPUs[i].UUID {
				placed.GPUs, r.allocated = append(placed.GPUs, n.GPUs[i].Index), r.allocated+h.Memory
			}
		}
	}
	r.Placements = append(r.Placements, placed)
}

func displayName(p *ledger.Pod) string {
	if p.Namespace == metav1.NamespaceDefault {
		return p.Name
	}
	return p.Key()
}

func percent(part, whole api.MiB) float64 {
	return math.Round(1e5*float64(part)/float64(max(whole, 1))) / 1e3
}

// stranded averages over a sample of the GPU pods.
func stranded(c *ledger.Cluster, arrivals []arrival, random *rand.Rand) api.MiB {
	const sample = 200
	var sum, count api.MiB
	for _, i := range random.Perm(len(arrivals)) {
		if a := arrivals[i]; a.size > 0 && count < sample {
			sum, count = sum+placement.Unusable(c, a.pod), count+1
		}
	}
	return sum / max(count, 1)
}

// bestFit prefers the node with the least left, in whole points, then a fixed random order.
func bestFit(c *ledger.Cluster, random *rand.Rand) func(*ledger.Node, *constraint.Pod) float64 {
	tie := map[*ledger.Node]float64{}
	for _, n := range c.Nodes() {
		tie[n] = random.Float64()
	}
	return func(n *ledger.Node, pod *constraint.Pod) float64 {
		var gpus float64
		for i := range n.GPUs {
			gpus += float64(n.GPUs[i].Free(n.GPUs[i].Used).Memory) / float64(n.GPUs[i].Memory)
		}
		for _, r := range pod.Request.Containers {
			gpus -= float64(r.GPUs) * float64(r.On(&n.GPUs[0].GPU).Memory) / float64(n.GPUs[0].Memory)
		}
		return math.Floor(100*(1-float64(n.Allocatable.CPU-n.Requested.CPU-pod.Resources.CPU)/256000-gpus/16)) + tie[n]
	}
}

func leastAllocated(n *ledger.Node, pod *constraint.Pod) float64 {
	return -float64(n.Requested.CPU+pod.Resources.CPU)/float64(n.Allocatable.CPU+1) - float64(n.Requested.RAM+pod.Resources.RAM)/float64(n.Allocatable.RAM+1)
}
