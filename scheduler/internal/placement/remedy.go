package placement

import (
	"slices"
	"sort"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Remedies are changes that would each let a waiting pod fit.
type Remedies struct {
	// Smaller are requests that fit now: the most memory, cores or GPUs that would.
	Smaller []Smaller
	// Ending are the fewest pods found whose end would make room, on EndingNode.
	Ending     []*ledger.Pod
	EndingNode string
}

// Smaller is a request that fits a node now.
type Smaller struct {
	api.Request
	Node string
}

// FindRemedies asks Place about variants of a pod that has no place.
func FindRemedies(c *ledger.Cluster, pod *constraint.Pod, defaults Policies) Remedies {
	var r Remedies
	if len(pod.Request.Containers) == 1 {
		r.Smaller = smaller(c, pod, defaults)
	}
	d, blocked := newDecision(c, pod, defaults)
	if blocked != nil {
		return r
	}
	d.anyVictim = true
	tried := 0
	for _, n := range c.Nodes() {
		if len(r.Ending) == 1 || tried == maxPreemptionNodes {
			break
		}
		if pod.Static.Check(n) != "" || !d.gpus.couldFit(n) {
			continue
		}
		if t := d.cheapestTrial(n); t != nil {
			if tried++; r.Ending == nil || len(t.victims) < len(r.Ending) {
				r.Ending, r.EndingNode = t.victims, n.Name
			}
		}
	}
	return r
}

func smaller(c *ledger.Cluster, pod *constraint.Pod, defaults Policies) []Smaller {
	asked := pod.Request.Containers[0].Request
	var gap api.MiB
	for _, n := range c.Nodes() {
		gap = max(gap, n.LargestGap)
	}
	if asked.Memory > 0 {
		gap = min(gap, asked.Memory-1)
	}
	var found []Smaller
	search := func(most int, variant func(amount int) api.Request) {
		var best Smaller
		sort.Search(most, func(i int) bool {
			request := variant(i + 1)
			place, misses := Place(c, pod.Asking(request), defaults)
			if misses == nil {
				best = Smaller{request, place.Grant.Node}
			}
			return misses != nil
		})
		if best.Node != "" {
			found = append(found, best)
		}
	}
	cores := asked.Cores
	if asked.Whole {
		cores = 0
	} else {
		search(int(cores)-1, func(n int) api.Request { r := asked; r.Cores = api.Percent(n); return r })
	}
	search(int(gap), func(n int) api.Request { return api.Request{GPUs: asked.GPUs, Memory: api.MiB(n), Cores: cores} })
	search(asked.GPUs-1, func(n int) api.Request { r := asked; r.GPUs = n; return r })
	return found
}

// Unusable returns the free GPU memory that a pod couldn't get: on nodes that it doesn't fit,
// and on GPUs that have no room for any of its slices.
func Unusable(c *ledger.Cluster, pod *constraint.Pod) api.MiB {
	var sum api.MiB
	f := newFitter(pod, api.Binpack)
	for _, n := range c.Nodes() {
		fits := MayFit(n, pod)
		for i := range n.GPUs {
			g := &n.GPUs[i]
			if !fits || !slices.ContainsFunc(f.wants, func(w want) bool { return f.check(&w.Request, g, g.Used) == gpuFits }) {
				sum += max(0, g.Memory-g.Used.Memory)
			}
		}
	}
	return sum
}
