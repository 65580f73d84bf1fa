package ledger

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	// Allowed is how many more of its pods may be evicted.
	Allowed   int
	selector  labels.Selector
	disrupted map[string]metav1.Time
}

func newBudget(pdb *policyv1.PodDisruptionBudget) *Budget {
	b := &Budget{selector: Selector(pdb.Spec.Selector), disrupted: pdb.Status.DisruptedPods}
	// The API server allows no eviction until the controller has seen the current spec.
	if pdb.Status.ObservedGeneration >= pdb.Generation {
		b.Allowed = int(pdb.Status.DisruptionsAllowed)
	}
	return b
}

// Budgets returns the budgets that evicting a pod would draw on.
func (c *Cluster) Budgets(p *Pod) []*Budget {
	if p.Leaving {
		return nil
	}
	var covering []*Budget
	for _, b := range c.budgets[p.Namespace] {
		if _, counted := b.disrupted[p.Name]; !counted && b.selector.Matches(labels.Set(p.Labels)) {
			covering = append(covering, b)
		}
	}
	return covering
}
