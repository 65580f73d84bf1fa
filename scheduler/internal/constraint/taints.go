package constraint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedhelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// taints covers cordons too.
type taints struct{ tolerations []corev1.Toleration }

func newTaints(p *Pod) taints {
	tolerations := p.Object.Spec.Tolerations
	if len(p.Request.Containers) > 0 {
		// Our own taint is there to stop other schedulers, so it needs no admission policy here.
		tolerations = append(slices.Clip(tolerations), corev1.Toleration{Key: api.TaintKey, Operator: corev1.TolerationOpExists})
	}
	return taints{tolerations}
}

func (t taints) tolerates(taint *corev1.Taint) bool {
	// An API server that has comparison operators turned off lets no pod carry them.
	return schedhelpers.TolerationsTolerateTaint(klog.Logger{}, t.tolerations, taint, true)
}

func (t taints) Check(n *ledger.Node) Miss {
	if n.Spec.Unschedulable && !t.tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return "a cordon"
	}
	if taint := t.untolerated(n); taint != nil {
		return Miss("untolerated taint " + taint.Key)
	}
	return ""
}

func (t taints) untolerated(n *ledger.Node) *corev1.Taint {
	for i := range n.Spec.Taints {
		if taint := &n.Spec.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !t.tolerates(taint) {
			return taint
		}
	}
	return nil
}

// score is minus the number of PreferNoSchedule taints that the pod doesn't tolerate.
func (t taints) score(n *ledger.Node) int64 {
	var score int64
	for i := range n.Spec.Taints {
		if taint := &n.Spec.Taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !t.tolerates(taint) {
			score--
		}
	}
	return score
}
