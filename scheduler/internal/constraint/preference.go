package constraint

import (
	"slices"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// A scorer says how well a node meets one kind of wish, on a scale of its own. More is better.
type scorer func(n *ledger.Node) int64

type preference struct {
	score  scorer
	weight int64
}

// Preferences is a pod's soft constraints. It is empty if no node is better than another.
type Preferences []preference

// NewPreferences prepares them for one decision, with kube-scheduler's default weights.
func NewPreferences(c *ledger.Cluster, p *Pod) Preferences {
	all := Preferences{{preferredNodes(p.Object), 2}, {preferredPods(c, p), 2}, {preferredSpread(c, p), 2}}
	if c.HasSoftTaints() {
		all = append(all, preference{newTaints(p).score, 3})
	}
	return slices.DeleteFunc(all, func(p preference) bool { return p.score == nil })
}

// Best returns the nodes that meet the wishes best, out of some that the pod fits.
func (prefs Preferences) Best(nodes []*ledger.Node) []*ledger.Node {
	if len(nodes) == 0 {
		return nil
	}
	total, raw := make([]int64, len(nodes)), make([]int64, len(nodes))
	for _, p := range prefs {
		for i, n := range nodes {
			raw[i] = p.score(n)
		}
		low, high := slices.Min(raw), slices.Max(raw)
		for i := range nodes {
			total[i] += p.weight * 1000 * (raw[i] - low) / max(high-low, 1)
		}
	}
	var best []*ledger.Node
	top := slices.Max(total)
	for i, n := range nodes {
		if total[i] == top {
			best = append(best, n)
		}
	}
	return best
}
