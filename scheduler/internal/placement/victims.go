package placement

import (
	"cmp"
	"slices"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// trial is a copy of a node on which the pod fits, now that the victims are off it.
type trial struct {
	node    *ledger.Node
	victims []*ledger.Pod
	cost    cost
}

// evictable is a pod that may be a victim.
type evictable struct {
	*ledger.Pod
	budgets []*ledger.Budget
}

// cheapestTrial takes every evictable pod off a node and puts back as many as it can. The order
// decides who stays, so it tries several: by importance alone, and for each likely set of GPUs,
// with the pods elsewhere first, so that the victims all free the same GPUs.
func (d *decision) cheapestTrial(n *ledger.Node) *trial {
	pods := d.evictables(n)
	best, possible := d.reprieve(n, pods)
	if !possible {
		return nil
	}
	for _, gpus := range append(d.likelyGPUs(n, pods), 0) {
		orders := [][]evictable{stableFirst(pods, func(e evictable) bool { return !e.on(n, gpus) })}
		if slices.ContainsFunc(pods, evictable.budgeted) {
			orders = append(orders, stableFirst(orders[0], evictable.budgeted), stableFirst(stableFirst(pods, evictable.budgeted), func(e evictable) bool { return !e.on(n, gpus) }))
		}
		for _, order := range orders {
			if t, _ := d.reprieve(n, order); t != nil && (best == nil || t.cost.compare(best.cost) < 0) {
				best = t
			}
		}
	}
	return best
}

// evictables puts the pods most worth keeping first. Small ones go before large ones, since one
// large victim frees what several small ones would.
func (d *decision) evictables(n *ledger.Node) []evictable {
	var pods []evictable
	for _, p := range n.Pods {
		if d.anyVictim {
			pods = append(pods, evictable{Pod: p})
		}
		if d.anyVictim || p.Priority >= d.pod.Priority {
			continue
		}
		// The API server refuses to evict a pod that two budgets cover.
		if budgets := d.cluster.Budgets(p); len(budgets) == 0 || len(budgets) == 1 && budgets[0].Allowed > 0 {
			pods = append(pods, evictable{p, budgets})
		}
	}
	slices.SortFunc(pods, func(a, b evictable) int {
		x, y := a.Charge(), b.Charge()
		return cmp.Or(costOf(b.Pod).compare(costOf(a.Pod)), cmp.Compare(x.Memory, y.Memory), cmp.Compare(x.Cores, y.Cores),
			cmp.Compare(a.Resources.CPU, b.Resources.CPU), cmp.Compare(a.Resources.RAM, b.Resources.RAM),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	return pods
}

func (e evictable) budgeted() bool { return len(e.budgets) > 0 }

func (e evictable) on(n *ledger.Node, gpus gpuSet) bool {
	return slices.ContainsFunc(e.Holds, func(h ledger.Hold) bool {
		index := n.GPUIndex(h.UUID)
		return index >= 0 && gpus.has(index)
	})
}

func stableFirst(pods []evictable, first func(evictable) bool) []evictable {
	var front, back []evictable
	for _, p := range pods {
		if first(p) {
			front = append(front, p)
		} else {
			back = append(back, p)
		}
	}
	return append(front, back...)
}

// likelyGPUs returns each GPU alone for a pod that needs one. For a pod that needs several it
// returns those that are cheapest to clear, and the GPUs of each pod that holds several.
func (d *decision) likelyGPUs(n *ledger.Node, pods []evictable) []gpuSet {
	need := 0
	for _, w := range d.gpus.wants {
		need = max(need, w.GPUs)
	}
	if need == 0 {
		return nil
	}
	costs := make([]cost, len(n.GPUs))
	var order []int
	var sets []gpuSet
	for index := range n.GPUs {
		if costs[index] = d.costToClear(n, index, pods); costs[index].victims >= 0 {
			order, sets = append(order, index), append(sets, 1<<index)
		}
	}
	if need == 1 || len(order) < need {
		return sets
	}
	slices.SortStableFunc(order, func(a, b int) int { return costs[a].compare(costs[b]) })
	var cheapest gpuSet
	for _, index := range order[:need] {
		cheapest |= 1 << index
	}
	sets = []gpuSet{cheapest}
	for _, p := range pods {
		var held gpuSet
		for index := range n.GPUs {
			if len(p.Holds) > 1 && p.on(n, 1<<index) {
				held |= 1 << index
			}
		}
		if held != 0 {
			sets = append(sets, held)
		}
	}
	return sets
}

// costToClear prices room for the pod's first slice on one GPU. It has -1 victims if none can be made.
func (d *decision) costToClear(n *ledger.Node, index int, pods []evictable) cost {
	g := &n.GPUs[index]
	used := g.Used
	var victims []*ledger.Pod
	for _, p := range slices.Backward(pods) {
		at := slices.IndexFunc(p.Holds, func(h ledger.Hold) bool { return h.UUID == g.UUID })
		if at >= 0 && d.gpus.check(&d.gpus.wants[0].Request, g, used) != gpuFits {
			used, victims = used.Minus(p.Holds[at].Usage), append(victims, p.Pod)
		}
	}
	if d.gpus.check(&d.gpus.wants[0].Request, g, used) != gpuFits {
		return cost{victims: -1}
	}
	return costOf(victims...)
}

// reprieve returns nil if the victims exceed a budget, and false too if no order could work.
func (d *decision) reprieve(n *ledger.Node, order []evictable) (t *trial, possible bool) {
	t = &trial{node: n.Clone()}
	remove := func(p *ledger.Pod) {
		t.node.Remove(p)
		d.shared.Rules.Suppose(p, n, -1)
	}
	for _, p := range order {
		remove(p.Pod)
	}
	possible = d.fits(t.node)
	drawn, overdrawn := map[*ledger.Budget]int{}, false
	for _, p := range order {
		t.node.Add(p.Pod)
		d.shared.Rules.Suppose(p.Pod, n, +1)
		if !possible || d.fits(t.node) {
			continue
		}
		remove(p.Pod)
		t.victims = append(t.victims, p.Pod)
		for _, b := range p.budgets {
			drawn[b]++
			overdrawn = overdrawn || drawn[b] > b.Allowed
		}
	}
	for _, v := range t.victims {
		d.shared.Rules.Suppose(v, n, +1)
	}
	if !possible || overdrawn {
		return nil, possible
	}
	t.cost = costOf(t.victims...)
	return t, true
}
