// Package placement decides where a pod goes. Its functions do no I/O, and equal inputs give
// equal answers.
package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Policies are used where a pod names none of its own.
type Policies struct {
	Node, GPU api.Policy
	// Learned keeps what compact has learned from one decision to the next. Without it, each
	// decision learns afresh.
	Learned *Learned
	// Score, if set, replaces the node policy. Experiments use it for other schedulers' rules.
	Score func(*ledger.Node, *constraint.Pod) float64
}

// Placement is where a pod goes.
type Placement struct {
	Grant  api.Grant
	Claims []constraint.ClaimPlan
}

// decision is the working state for one pod.
type decision struct {
	cluster    *ledger.Cluster
	pod        *constraint.Pod
	nodePolicy api.Policy
	shared     constraint.Shared
	gpus       *fitter
	policies   Policies
	// compact is nil unless that is one of the policies.
	compact *compactor
	// anyVictim sets priorities and budgets aside, to ask whose end would help.
	anyVictim bool
}

func newDecision(c *ledger.Cluster, pod *constraint.Pod, defaults Policies) (*decision, *Misses) {
	shared, err := constraint.NewShared(c, pod)
	if err != nil {
		return nil, &Misses{Reason: Unschedulable, Blocked: err.Error(), Shared: true}
	}
	allowed, err := allowance(c, pod)
	if err != nil {
		return nil, &Misses{Reason: QuotaExceeded, Blocked: err.Error(), Shared: true}
	}
	gpus := newFitter(pod, cmp.Or(pod.Request.GPUPolicy, defaults.GPU))
	gpus.allowed = allowed
	d := &decision{cluster: c, pod: pod, nodePolicy: cmp.Or(pod.Request.NodePolicy, defaults.Node), shared: shared, gpus: gpus, policies: defaults}
	if d.nodePolicy == api.Compact || gpus.policy == api.Compact {
		d.compact = cmp.Or(defaults.Learned, &Learned{}).compactor(c, pod, gpus)
	}
	return d, nil
}

// Place returns the best place for a pod, or why it has none.
//
// Of the nodes that fit, it keeps those that meet the pod's soft constraints best, then those
// with the best-linked GPUs, then follows the node policy. The first by name wins a tie.
func Place(c *ledger.Cluster, pod *constraint.Pod, defaults Policies) (Placement, *Misses) {
	d, misses := newDecision(c, pod, defaults)
	if misses != nil {
		return Placement{}, misses
	}
	nodes := c.Nodes()
	if preferences := constraint.NewPreferences(c, pod); len(preferences) > 0 {
		nodes = preferences.Best(slices.DeleteFunc(slices.Clone(nodes), func(n *ledger.Node) bool { return !d.fits(n) }))
	}
	if n := d.best(nodes); n != nil {
		return d.placeOn(n), nil
	}
	return Placement{}, d.explain()
}

// MayFit is a cheap test of one node: if it fails, Place won't choose that node.
func MayFit(n *ledger.Node, pod *constraint.Pod) bool {
	return !outOfRoom(n, pod) && pod.Room.Check(n) == "" && pod.Static.Check(n) == "" && newFitter(pod, api.Binpack).fit(n)
}

type rank struct {
	links linkScore
	score float64
}

func (r rank) beats(o rank) bool { return r.links > o.links || r.links == o.links && r.score > o.score }

// best scores a node before it checks it, so that most nodes cost one comparison.
func (d *decision) best(nodes []*ledger.Node) *ledger.Node {
	var best *ledger.Node
	var top rank
	for _, n := range nodes {
		if outOfRoom(n, d.pod) {
			continue
		}
		r := rank{d.gpus.mostLinks(n), d.score(n)}
		if best != nil && !r.beats(top) || !d.fits(n) {
			continue
		}
		if r.links = d.gpus.links(); best == nil || r.beats(top) {
			best, top = n, r
		}
	}
	return best
}

func (d *decision) score(n *ledger.Node) float64 {
	switch {
	case d.policies.Score != nil:
		return d.policies.Score(n, d.pod)
	case len(n.GPUs) == 0:
		// Only a pod that needs no GPU fits here, and it leaves GPU nodes' CPU and RAM to others.
		return math.MaxFloat32 * (2 - float64(n.Requested.CPU)/float64(n.Allocatable.CPU+1))
	case d.nodePolicy == api.Compact:
		return -d.compact.cost(n)
	case d.nodePolicy == api.Spread:
		return -n.Load
	}
	return n.Load
}

// fits is check, with the cheapest refusals first.
func (d *decision) fits(n *ledger.Node) bool {
	return !outOfRoom(n, d.pod) && d.pod.Room.Check(n) == "" && d.pod.Static.Check(n) == "" &&
		d.gpus.fit(n) && d.shared.Rules.Check(n) == ""
}

func outOfRoom(n *ledger.Node, pod *constraint.Pod) bool {
	for i := range pod.Request.Containers {
		if n.LargestGap < max(pod.Request.Containers[i].Memory, 1) {
			return true
		}
	}
	return false
}

// placeOn needs a node that fits.
func (d *decision) placeOn(n *ledger.Node) Placement {
	// Compact's order costs more than binpack's, so it is worked out only for the chosen node. A
	// search of several containers may run out of retries in it, and then binpack's stands.
	if d.gpus.policy == api.Compact && len(d.gpus.wants) > 0 {
		d.gpus.costs = d.compact.gpuCosts(n)
	}
	if !d.gpus.fit(n) {
		d.gpus.costs = nil
		d.gpus.fit(n)
	}
	claims, _ := d.shared.Volumes.Plan(n)
	return Placement{Grant: d.gpus.grant(), Claims: claims}
}
