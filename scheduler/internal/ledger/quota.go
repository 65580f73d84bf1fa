package ledger

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuslice/gpuslice/api"
)

// unlimited stands for a key that a quota lacks. It leaves room for arithmetic.
const unlimited = math.MaxInt32

// Quota is a ResourceQuota in slice terms. A slice counts as one GPU, in Slots.
type Quota struct {
	Name string
	Hard api.Usage
	// Used is filled in by [Cluster.Quotas].
	Used   api.Usage
	scopes []corev1.ScopedResourceSelectorRequirement
}

// scope is all that a quota's scopes can ask about a pod.
type scope struct {
	priorityClass                           string
	terminating, bestEffort, crossNamespace bool
}

// newQuota returns nil for a quota that says nothing about GPUs.
func (c *Cluster) newQuota(rq *corev1.ResourceQuota) *Quota {
	found := false
	hard := func(name corev1.ResourceName, convert func(resource.Quantity) int64) int64 {
		least := int64(unlimited)
		for _, prefix := range []corev1.ResourceName{"limits.", "requests.", ""} {
			if q, ok := rq.Spec.Hard[prefix+name]; ok {
				found, least = true, min(least, convert(q))
			}
		}
		return least
	}
	count := func(q resource.Quantity) int64 { return int64(min(q.AsApproximateFloat64(), unlimited)) }
	memory := func(q resource.Quantity) int64 {
		// Nobody who writes 16Gi means 17 billion MiB.
		if bytes := q.AsApproximateFloat64(); q.Format == resource.BinarySI && bytes >= 1<<20 {
			return int64(min(bytes/(1<<20), unlimited))
		}
		return count(q) * int64(c.memoryFactor)
	}
	q := &Quota{Name: rq.Name, Hard: api.Usage{
		Slots:  int(hard(c.names.GPU, count)),
		Memory: api.MiB(hard(c.names.Memory, memory)),
		Cores:  api.Percent(hard(c.names.Cores, count)),
	}}
	if !found {
		return nil
	}
	for _, name := range rq.Spec.Scopes {
		q.scopes = append(q.scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if rq.Spec.ScopeSelector != nil {
		q.scopes = append(q.scopes, rq.Spec.ScopeSelector.MatchExpressions...)
	}
	return q
}

// Quotas returns the quotas that cover a pod, in order of name, with what they have used.
func (c *Cluster) Quotas(p *Pod) []Quota {
	var covering []Quota
	for _, q := range c.quotas[p.Namespace] {
		if !q.covers(p.scope) {
			continue
		}
		quota := *q
		for s, charge := range c.charges[p.Namespace] {
			if q.covers(s) {
				quota.Used = quota.Used.Plus(charge)
			}
		}
		covering = append(covering, quota)
	}
	slices.SortFunc(covering, func(a, b Quota) int { return cmp.Compare(a.Name, b.Name) })
	return covering
}

func (c *Cluster) charge(p *Pod, sign int) {
	op := api.Usage.Plus
	if sign < 0 {
		op = api.Usage.Minus
	}
	sum := op(c.charges[p.Namespace][p.scope], p.Charge())
	put(c.charges, p.Namespace, p.scope, sum, sum == api.Usage{})
}

func (q *Quota) covers(s scope) bool {
	return !slices.ContainsFunc(q.scopes, func(r corev1.ScopedResourceSelectorRequirement) bool { return !s.matches(r) })
}

func (s scope) matches(r corev1.ScopedResourceSelectorRequirement) bool {
	switch r.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return s.terminating == (r.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return s.bestEffort == (r.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return s.crossNamespace
	case corev1.ResourceQuotaScopePriorityClass:
		if r.Operator == corev1.ScopeSelectorOpIn || r.Operator == corev1.ScopeSelectorOpNotIn {
			return slices.Contains(r.Values, s.priorityClass) == (r.Operator == corev1.ScopeSelectorOpIn)
		}
		return (s.priorityClass != "") == (r.Operator == corev1.ScopeSelectorOpExists)
	}
	return false
}

func scopeOf(pod *corev1.Pod, affinity *Affinity) scope {
	s := scope{
		priorityClass: pod.Spec.PriorityClassName,
		terminating:   pod.Spec.ActiveDeadlineSeconds != nil,
		bestEffort:    pod.Status.QOSClass == corev1.PodQOSBestEffort,
	}
	if affinity != nil {
		s.crossNamespace = slices.ContainsFunc(slices.Concat(affinity.Required, affinity.Forbidden, affinity.Preferred),
			func(t Term) bool { return t.namesNamespaces })
	}
	return s
}
