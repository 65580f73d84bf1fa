package placement

import (
	"math"
	"slices"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// maxTrials bounds the trial placements in one decision, which matters only for a new kind of pod
// on thousands of nodes. The nodes left over come last, so a pod that fits is never refused.
// Above 2,000 nodes the bound shrinks, since visiting them takes more of the decision's time.
func maxTrials(nodes int) int { return 3000 * 2000 / max(nodes, 2000) }

const (
	// idleCost leans towards fuller nodes, so that emptier ones can drain as their pods finish.
	idleCost = 0.02
	// tightness breaks ties in favour of the tighter gap.
	tightness = 0.0001
)

// demand is all that a pod's cost depends on. A pod with several GPU containers is priced by
// the first that the fitter places.
type demand struct {
	api.Request
	cpu ledger.Millicores
	ram ledger.Bytes
}

// compactor prices one pod: a place costs what it adds to its node's expected waste.
type compactor struct {
	*Learned
	demand
	// known holds costs by the state of a node, so that equal and unchanged nodes are free.
	known      map[uint64]float64
	trialsLeft int
	order      []float64
}

func (l *Learned) compactor(c *ledger.Cluster, pod *constraint.Pod, gpus *fitter) *compactor {
	if l.costs == nil || c.Changes() >= l.relearnAt || l.stored > maxCosts {
		l.learn(c)
	}
	d := demand{cpu: pod.Resources.CPU, ram: pod.Resources.RAM}
	if len(gpus.wants) > 0 {
		d.Request = gpus.wants[0].Request
	}
	if l.costs[d] == nil {
		l.costs[d] = map[uint64]float64{}
	}
	return &compactor{Learned: l, demand: d, known: l.costs[d], trialsLeft: maxTrials(len(c.Nodes()))}
}

func (c *compactor) cost(n *ledger.Node) float64 {
	if c.cpu > n.Allocatable.CPU-n.Requested.CPU || c.ram > n.Allocatable.RAM-n.Requested.RAM {
		return math.MaxFloat64
	}
	cost, ok := c.known[n.State]
	if !ok && c.trialsLeft < 0 {
		return math.MaxFloat32
	}
	if !ok {
		cost = c.price(n)
		c.known[n.State] = cost
		c.stored++
	}
	return cost
}

// gpuCosts returns the cost of one slice on each of a node's GPUs.
func (c *compactor) gpuCosts(n *ledger.Node) []float64 {
	c.price(n)
	return slices.Clone(c.order)
}

// price tries the slice on each GPU, leaving those costs in order, and then on the cheapest together.
func (c *compactor) price(n *ledger.Node) float64 {
	var v nodeView
	v.read(c.Learned, n)
	before := v.waste(c.shapes) - idleCost*v.idle
	v.cpu, v.ram = v.cpu-float64(c.cpu), v.ram-float64(c.ram)
	c.trialsLeft -= 2

	c.order = c.order[:0]
	for i := range n.GPUs {
		g, cost := &n.GPUs[i], math.MaxFloat64
		if same := slices.IndexFunc(n.GPUs[:i], func(o ledger.GPU) bool { return c.alike(g, &o) }); same >= 0 {
			cost = c.order[same]
		} else if trial := v; c.GPUs > 0 && c.take(&trial, g) {
			cost = trial.waste(c.shapes) + tightness*float64(g.Free(g.Used).Memory)
			c.trialsLeft--
		}
		c.order = append(c.order, cost)
	}
	if c.GPUs == 1 {
		return slices.Min(c.order) - before
	}
	var taken gpuSet
	for range c.GPUs {
		best := -1
		for i, cost := range c.order {
			if !taken.has(i) && (best < 0 || cost < c.order[best]) {
				best = i
			}
		}
		if best < 0 || !c.take(&v, &n.GPUs[best]) {
			return math.MaxFloat64
		}
		taken |= 1 << best
	}
	return v.waste(c.shapes) - before
}

func (c *compactor) alike(a, b *ledger.GPU) bool {
	return a.Used == b.Used && a.Kind == b.Kind && a.Foreign == b.Foreign && a.Healthy == b.Healthy && a.Cordoned == b.Cordoned
}

// take puts the slice on a GPU in the view, if it has room.
func (c *compactor) take(v *nodeView, g *ledger.GPU) bool {
	s, free := c.On(&g.GPU), g.Free(g.Used)
	if !g.Healthy || g.Cordoned || s.Memory > free.Memory || max(s.Cores, 1) > free.Cores || free.Slots == 0 {
		return false
	}
	kind := c.kindOf(g)
	v.count(kind.gapOf(free), -1)
	v.count(kind.gapOf(g.Free(g.Used.Plus(s.Usage()))), +1)
	return true
}
