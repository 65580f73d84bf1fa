package placement

import (
	"cmp"
	"slices"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// maxRetries bounds the search for a pod with several GPU containers, on one node. Packing is
// NP-hard, and one odd pod must not stall the rest.
const maxRetries = 1000

// fitter chooses GPUs on one node at a time, for all of a pod's containers.
type fitter struct {
	pod     *constraint.Pod
	policy  api.Policy
	allowed api.Usage
	// wants has the long-lived containers first, so that init containers can reuse their room.
	wants []want

	// costs, if set, orders the GPUs for the first container.
	costs []float64

	node        *ledger.Node
	retries     int
	lastModel   string
	lastAllowed bool
}

type want struct {
	*api.ContainerRequest
	candidates []candidate
	chosen     gpuSet
}

// candidate is a GPU that has room for one container's slice.
type candidate struct {
	index int
	// used includes the pod's other containers that run at the same time.
	used api.Usage
	// reused means that the pod holds this GPU anyway, at another time.
	reused bool
	// order is the policy's opinion. Less is better.
	order float64
}

func newFitter(pod *constraint.Pod, policy api.Policy) *fitter {
	f := &fitter{pod: pod, policy: policy, allowed: noQuota(), wants: make([]want, len(pod.Request.Containers))}
	for i := range f.wants {
		f.wants[i].ContainerRequest = &pod.Request.Containers[i]
	}
	slices.SortStableFunc(f.wants, func(a, b want) int {
		return cmp.Or(cmp.Compare(b.Lifetime.Last, a.Lifetime.Last), cmp.Compare(b.Cores/api.AllCores, a.Cores/api.AllCores),
			cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.GPUs, a.GPUs))
	})
	return f
}

// fit reports whether the pod's slices fit a node. If so, grant and links describe the choice.
func (f *fitter) fit(n *ledger.Node) bool {
	f.node, f.retries = n, 0
	return len(f.wants) == 0 || n.Closed() == "" && f.choose(0)
}

// choose gives container i its best GPUs, and tries others if the rest then can't fit.
func (f *fitter) choose(i int) bool {
	if i == len(f.wants) {
		return f.withinQuota()
	}
	w := &f.wants[i]
	f.findCandidates(i)
	sameNUMA := f.pod.Request.Selector.SameNUMA
	best := bestLinked(f.node, w.candidates, w.GPUs, sameNUMA)
	if best == 0 {
		return false
	}
	if w.chosen = best; f.choose(i + 1) {
		return true
	}
	for set := range subsets(f.distinct(w), w.GPUs) {
		if f.retries++; f.retries > maxRetries {
			return false
		}
		if set == best || sameNUMA && !set.oneNUMA(f.node) {
			continue
		}
		if w.chosen = set; f.choose(i + 1) {
			return true
		}
	}
	return false
}

func (f *fitter) findCandidates(i int) {
	w := &f.wants[i]
	w.candidates = w.candidates[:0]
	for index := range f.node.GPUs {
		g := &f.node.GPUs[index]
		c := candidate{index: index, used: g.Used}
		for _, earlier := range f.wants[:i] {
			switch {
			case !earlier.chosen.has(index):
			case earlier.Lifetime.Overlaps(w.Lifetime):
				c.used = c.used.Plus(earlier.On(&g.GPU).Usage())
			default:
				c.reused = true
			}
		}
		if f.check(&w.Request, g, c.used) == gpuFits {
			if c.order = f.order(g, c.used); i == 0 && f.costs != nil {
				c.order = f.costs[index]
			}
			w.candidates = append(w.candidates, c)
		}
	}
	slices.SortStableFunc(w.candidates, func(a, b candidate) int {
		switch {
		case a.reused == b.reused:
			return cmp.Compare(a.order, b.order)
		case a.reused:
			return -1
		}
		return 1
	})
}

func (f *fitter) order(g *ledger.GPU, used api.Usage) float64 {
	if f.policy == api.Spread {
		return g.Load(used)
	}
	// The tightest memory, and then the fewest cores.
	free := g.Free(used)
	return float64(free.Memory) + float64(free.Cores)/1000
}

// distinct drops GPUs that would only repeat a failed choice, for a container that needs one.
func (f *fitter) distinct(w *want) []candidate {
	if w.GPUs > 1 {
		return w.candidates
	}
	var kept []candidate
	for _, c := range w.candidates {
		g := &f.node.GPUs[c.index]
		if !slices.ContainsFunc(kept, func(k candidate) bool {
			o := &f.node.GPUs[k.index]
			return k.used == c.used && o.Used == g.Used && c.used == g.Used && k.reused == c.reused && o.NUMA == g.NUMA &&
				o.Physical == g.Physical && o.Memory == g.Memory && o.Foreign == g.Foreign && o.Slots == g.Slots
		}) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (f *fitter) withinQuota() bool {
	if f.allowed == noQuota() {
		return true
	}
	charge := f.pod.With(f.grant(), &f.pod.Object.Spec).Charge()
	return charge.Memory <= f.allowed.Memory && charge.Cores <= f.allowed.Cores && charge.Slots <= f.allowed.Slots
}

// grant lists each container's slices in the node's order, which is CUDA's order by PCI bus.
func (f *fitter) grant() api.Grant {
	grant := api.Grant{PodUID: f.pod.UID, Node: f.node.Name, Containers: make(map[string][]api.Slice, len(f.wants))}
	for _, w := range f.wants {
		for index := range w.chosen.members() {
			grant.Containers[w.Name] = append(grant.Containers[w.Name], w.On(&f.node.GPUs[index].GPU))
		}
	}
	return grant
}

// links scores the chosen GPUs.
func (f *fitter) links() linkScore {
	var sum linkScore
	for _, w := range f.wants {
		sum += w.chosen.links(f.node)
	}
	return sum
}

// mostLinks is an upper bound for links on a node.
func (f *fitter) mostLinks(n *ledger.Node) linkScore {
	var sum linkScore
	for i := range f.wants {
		sum += pairs(f.wants[i].GPUs) * bestPair(n)
	}
	return sum
}
