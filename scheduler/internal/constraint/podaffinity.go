package constraint

import (
	"slices"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// podAffinity is the pod's required affinity and anti-affinity, and other pods' against it.
type podAffinity struct {
	cluster *ledger.Cluster
	pod     *ledger.Pod
	own     ledger.Affinity
	// friends match all of the required terms. Foes match a forbidden one. Objectors forbid this pod.
	friends, foes, objectors domains
	// ownFriend lets the first of a group start, when no friend runs yet.
	ownFriend bool
}

func newPodAffinity(c *ledger.Cluster, p *Pod) Rule {
	a := &podAffinity{cluster: c, pod: p.Pod, friends: domains{}, foes: domains{}, objectors: domains{}}
	if p.Affinity != nil {
		a.own = *p.Affinity
	}
	for other := range c.PodsWithAffinity() {
		if n := c.Node(other.Node); n != nil {
			a.countObjector(other, n, 1)
		}
	}
	if len(a.own.Required)+len(a.own.Forbidden)+len(a.objectors) == 0 {
		return nil
	}
	if len(a.own.Required) > 0 {
		a.ownFriend = a.isFriend(p.Pod)
		for other, n := range c.Select(a.own.Required[0].Selector) {
			a.countFriend(other, n, 1)
		}
	}
	for _, t := range a.own.Forbidden {
		countMatches(c, &t, 1, a.foes)
	}
	return a
}

func countMatches(c *ledger.Cluster, t *ledger.Term, weight int64, into domains) {
	for other, n := range c.Select(t.Selector) {
		if t.Matches(c, other) {
			into.add(n, t.TopologyKey, weight)
		}
	}
}

func (a *podAffinity) isFriend(p *ledger.Pod) bool {
	return !slices.ContainsFunc(a.own.Required, func(t ledger.Term) bool { return !t.Matches(a.cluster, p) })
}

// countFriend leaves out a nominated pod, which may never arrive.
func (a *podAffinity) countFriend(p *ledger.Pod, n *ledger.Node, delta int64) {
	if !p.Nominated && a.isFriend(p) {
		for _, t := range a.own.Required {
			a.friends.add(n, t.TopologyKey, delta)
		}
	}
}

func (a *podAffinity) countObjector(p *ledger.Pod, n *ledger.Node, delta int64) {
	if p.Affinity == nil {
		return
	}
	for _, t := range p.Affinity.Forbidden {
		if t.Matches(a.cluster, a.pod) {
			a.objectors.add(n, t.TopologyKey, delta)
		}
	}
}

func (a *podAffinity) count(p *ledger.Pod, n *ledger.Node, delta int) {
	a.countFriend(p, n, int64(delta))
	a.countObjector(p, n, int64(delta))
	for _, t := range a.own.Forbidden {
		if t.Matches(a.cluster, p) {
			a.foes.add(n, t.TopologyKey, int64(delta))
		}
	}
}

func (a *podAffinity) Check(n *ledger.Node) Miss {
	first := a.ownFriend && len(a.friends) == 0
	for _, t := range a.own.Required {
		if value, ok := n.Labels[t.TopologyKey]; !ok || a.friends[t.TopologyKey][value] == 0 && !first {
			return "no match for the pod affinity"
		}
	}
	switch {
	case a.foes.sum(n) > 0:
		return "a conflict with the pod anti-affinity"
	case a.objectors.sum(n) > 0:
		return "a conflict with another pod's anti-affinity"
	}
	return ""
}

// preferredPods scores the pod's wishes about others, and theirs about it.
func preferredPods(c *ledger.Cluster, p *Pod) scorer {
	weights := domains{}
	if p.Affinity != nil {
		for _, t := range p.Affinity.Preferred {
			countMatches(c, &t, t.Weight, weights)
		}
	}
	for other := range c.PodsWithAffinity() {
		n := c.Node(other.Node)
		for _, terms := range [][]ledger.Term{other.Affinity.Preferred, other.Affinity.Required} {
			for _, t := range terms {
				if n != nil && t.Matches(c, p.Pod) {
					weights.add(n, t.TopologyKey, t.Weight)
				}
			}
		}
	}
	if len(weights) == 0 {
		return nil
	}
	return weights.sum
}
