package constraint

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

func newNodeAffinity(pod *corev1.Pod) Rule {
	if len(pod.Spec.NodeSelector) == 0 && (pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil) {
		return nil
	}
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return ruleFunc(func(n *ledger.Node) Miss {
		// The error is for a term that can't be parsed, which matches no node.
		if match, _ := required.Match(&n.Node); !match {
			return "no match for the node selector or affinity"
		}
		return ""
	})
}

func preferredNodes(pod *corev1.Pod) scorer {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		return nil
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		return nil // A wish that can't be parsed prefers no node.
	}
	return func(n *ledger.Node) int64 { return terms.Score(&n.Node) }
}
