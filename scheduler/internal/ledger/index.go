package ledger

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

type label struct{ key, value string }

func (c *Cluster) index(p *Pod) {
	for key, value := range p.Labels {
		put(c.byLabel, label{key, value}, p, struct{}{}, false)
	}
	if p.Affinity != nil {
		c.withAffinity[p] = struct{}{}
	}
}

func (c *Cluster) unindex(p *Pod) {
	for key, value := range p.Labels {
		put(c.byLabel, label{key, value}, p, struct{}{}, true)
	}
	delete(c.withAffinity, p)
}

// Select yields the pods, of any namespace, that match a selector, each with its node. Pods
// whose node is gone are in no topology domain, and are left out.
func (c *Cluster) Select(selector labels.Selector) iter.Seq2[*Pod, *Node] {
	return func(yield func(*Pod, *Node) bool) {
		for p := range c.candidates(selector) {
			if n := c.Node(p.Node); n != nil && selector.Matches(labels.Set(p.Labels)) && !yield(p, n) {
				return
			}
		}
	}
}

// candidates narrows the pods by the selector's first requirement that names values.
func (c *Cluster) candidates(selector labels.Selector) iter.Seq[*Pod] {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return func(func(*Pod) bool) {}
	}
	for _, r := range requirements {
		if op := r.Operator(); op != selection.In && op != selection.Equals && op != selection.DoubleEquals {
			continue
		}
		return func(yield func(*Pod) bool) {
			for value := range r.Values() {
				for p := range c.byLabel[label{r.Key(), value}] {
					if !yield(p) {
						return
					}
				}
			}
		}
	}
	return c.Pods()
}
