package ledger

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Affinity is a pod's terms about other pods, parsed once.
type Affinity struct {
	Required, Forbidden []Term
	// Preferred holds anti-affinity too, with negative weights.
	Preferred []Term
}

// Term selects pods, and names the node label that says which nodes are near them.
type Term struct {
	Selector    labels.Selector
	TopologyKey string
	Weight      int64

	namespaces        []string
	namespaceSelector labels.Selector
	namesNamespaces   bool
}

// Matches reports whether the term selects a pod.
func (t *Term) Matches(c *Cluster, p *Pod) bool {
	return (slices.Contains(t.namespaces, p.Namespace) || t.namespaceSelector.Matches(labels.Set(c.NamespaceLabels(p.Namespace)))) &&
		t.Selector.Matches(labels.Set(p.Labels))
}

func newAffinity(pod *corev1.Pod) *Affinity {
	spec := pod.Spec.Affinity
	if spec == nil || spec.PodAffinity == nil && spec.PodAntiAffinity == nil {
		return nil
	}
	var a Affinity
	read := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm, into *[]Term, sign int64) {
		for _, t := range required {
			*into = append(*into, newTerm(pod, t, sign))
		}
		for _, t := range preferred {
			a.Preferred = append(a.Preferred, newTerm(pod, t.PodAffinityTerm, sign*int64(t.Weight)))
		}
	}
	if s := spec.PodAffinity; s != nil {
		read(s.RequiredDuringSchedulingIgnoredDuringExecution, s.PreferredDuringSchedulingIgnoredDuringExecution, &a.Required, +1)
	}
	if s := spec.PodAntiAffinity; s != nil {
		read(s.RequiredDuringSchedulingIgnoredDuringExecution, s.PreferredDuringSchedulingIgnoredDuringExecution, &a.Forbidden, -1)
	}
	return &a
}

// newTerm doesn't read matchLabelKeys: the API server has merged them into the selector.
func newTerm(pod *corev1.Pod, t corev1.PodAffinityTerm, weight int64) Term {
	namespaces, named := t.Namespaces, len(t.Namespaces) > 0 || t.NamespaceSelector != nil
	if !named {
		namespaces = []string{pod.Namespace}
	}
	return Term{
		Selector: Selector(t.LabelSelector), TopologyKey: t.TopologyKey, Weight: weight,
		namespaces: namespaces, namespaceSelector: Selector(t.NamespaceSelector), namesNamespaces: named,
	}
}

// Selector converts a label selector. An invalid one, which the API server refuses, matches
// nothing, as nil does.
func Selector(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
