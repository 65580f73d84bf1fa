package placement

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// maxPreemptionNodes is how many nodes with a workable plan are compared.
const maxPreemptionNodes = 100

// Preemption is a placement that holds once its victims have gone.
type Preemption struct {
	Placement
	// Victims includes pods that are leaving anyway.
	Victims []*ledger.Pod
}

// CanPreempt reports whether a pod may evict any pod of the cluster.
func CanPreempt(c *ledger.Cluster, pod *constraint.Pod) bool {
	policy := pod.Object.Spec.PreemptionPolicy
	return (policy == nil || *policy != corev1.PreemptNever) && c.LowestPriority() < pod.Priority
}

// Preempt finds the least important, and then the fewest, pods of lower priority whose end
// would make room. It never exceeds a disruption budget. It returns nil if there are none.
//
// Pods that are already leaving cost nothing, so asking again while victims stop, or after a
// change of leader, gives the same plan and no further victims.
func Preempt(c *ledger.Cluster, pod *constraint.Pod, defaults Policies) *Preemption {
	if !CanPreempt(c, pod) {
		return nil
	}
	d, misses := newDecision(c, pod, defaults)
	if misses != nil {
		return nil
	}
	var best *trial
	compared := 0
	for _, n := range d.mostPromising() {
		if best != nil && (compared >= maxPreemptionNodes || best.cost.compare(n.least) <= 0) {
			break
		}
		if t := d.cheapestTrial(n.Node); t != nil {
			if compared++; best == nil || t.cost.compare(best.cost) < 0 {
				best = t
			}
		}
	}
	if best == nil {
		return nil
	}
	return &Preemption{d.placeOn(best.node), best.victims}
}

// cost orders sets of victims.
type cost struct {
	highest int64
	victims int
	sum     int64
}

func costOf(victims ...*ledger.Pod) cost {
	c := cost{highest: math.MinInt64}
	for _, v := range victims {
		if !v.Leaving {
			c = cost{max(c.highest, int64(v.Priority)), c.victims + 1, c.sum + int64(v.Priority)}
		}
	}
	return c
}

func (c cost) compare(o cost) int {
	return cmp.Or(cmp.Compare(c.highest, o.highest), cmp.Compare(c.victims, o.victims), cmp.Compare(c.sum, o.sum))
}

type promisingNode struct {
	*ledger.Node
	// least is what its cheapest single victim would cost.
	least cost
}

func (d *decision) mostPromising() []promisingNode {
	var nodes []promisingNode
	for _, n := range d.cluster.Nodes() {
		p := promisingNode{least: cost{highest: math.MaxInt64}}
		for _, other := range n.Pods {
			if other.Priority < d.pod.Priority && costOf(other).compare(p.least) < 0 {
				p = promisingNode{n, costOf(other)}
			}
		}
		if p.Node != nil && d.pod.Static.Check(n) == "" && d.gpus.couldFit(n) {
			nodes = append(nodes, p)
		}
	}
	slices.SortStableFunc(nodes, func(a, b promisingNode) int { return a.least.compare(b.least) })
	return nodes
}

// couldFit reports whether each container would find enough GPUs on the node if it were empty.
func (f *fitter) couldFit(n *ledger.Node) bool {
	return !slices.ContainsFunc(f.wants, func(w want) bool {
		usable := 0
		for i := range n.GPUs {
			if !f.check(&w.Request, &n.GPUs[i], n.GPUs[i].Used).permanent() {
				usable++
			}
		}
		return usable < w.GPUs
	})
}
