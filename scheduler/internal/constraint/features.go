package constraint

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// newFeatures keeps a pod off nodes whose kubelet doesn't declare a feature that it uses.
func newFeatures(p *Pod) Rule {
	framework := nodedeclaredfeatures.DefaultFramework
	// A feature stops being required some versions after it is everywhere. The version here is
	// that of the library's list of features.
	needed, err := framework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: &p.Object.Spec}, version.MajorMinor(1, 37))
	p.Features = needed
	if err == nil && needed.IsEmpty() {
		return nil
	}
	return ruleFunc(func(n *ledger.Node) Miss {
		if err != nil {
			return Miss("an unknown need for node features (" + err.Error() + ")")
		}
		match, err := framework.MatchNode(needed, &n.Node)
		switch {
		case err != nil:
			return Miss("unreadable node features (" + err.Error() + ")")
		case !match.IsMatch:
			return Miss("a kubelet without " + strings.Join(match.UnsatisfiedRequirements, " and "))
		}
		return ""
	})
}
