package constraint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// unboundClaim waits for its first consumer.
type unboundClaim struct {
	*corev1.PersistentVolumeClaim
	class      *storagev1.StorageClass
	candidates []*corev1.PersistentVolume
}

// ClaimPlan says how a claim gets its volume.
type ClaimPlan struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume is an existing volume to bind. If nil, one is to be provisioned for the node.
	Volume *corev1.PersistentVolume
}

// Plan finds a volume on a node for each claim that waits for its first consumer.
func (v *Volumes) Plan(n *ledger.Node) ([]ClaimPlan, Miss) {
	if v == nil || len(v.unbound) == 0 {
		return nil, ""
	}
	var plans []ClaimPlan
	taken := map[string]*corev1.PersistentVolume{}
	for _, u := range v.unbound {
		plan := ClaimPlan{Claim: u.PersistentVolumeClaim}
		if selected, ok := u.Annotations[volume.AnnSelectedNode]; !ok {
			// The error is for a selector that can't be parsed, which matches no volume.
			plan.Volume, _ = volume.FindMatchingVolume(u.PersistentVolumeClaim, u.candidates, &n.Node, taken, true, true)
		} else if selected != n.Name {
			return nil, "a volume that is being provisioned elsewhere"
		}
		switch {
		case plan.Volume != nil:
			taken[plan.Volume.Name] = plan.Volume
		case u.class.Provisioner == "" || u.class.Provisioner == volume.NotSupportedProvisioner || !allowedTopology(u.class, n):
			return nil, Miss("no volume for the claim " + u.Name)
		case !v.hasCapacity(u, n):
			return nil, Miss("too little storage for the claim " + u.Name)
		}
		plans = append(plans, plan)
	}
	return plans, ""
}

func allowedTopology(class *storagev1.StorageClass, n *ledger.Node) bool {
	fails := func(r corev1.TopologySelectorLabelRequirement) bool {
		value, ok := n.Labels[r.Key]
		return !ok || !slices.Contains(r.Values, value)
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(t corev1.TopologySelectorTerm) bool {
		return len(t.MatchLabelExpressions) > 0 && !slices.ContainsFunc(t.MatchLabelExpressions, fails)
	})
}

// hasCapacity holds for any driver that doesn't publish its capacity.
func (v *Volumes) hasCapacity(u unboundClaim, n *ledger.Node) bool {
	driver := v.storage.Drivers[u.class.Provisioner]
	if driver == nil || driver.Spec.StorageCapacity == nil || !*driver.Spec.StorageCapacity {
		return true
	}
	for _, c := range v.storage.Capacities {
		limit := c.Capacity
		if c.MaximumVolumeSize != nil {
			limit = c.MaximumVolumeSize
		}
		if c.StorageClassName == u.class.Name && limit != nil && limit.Value() >= u.Spec.Resources.Requests.Storage().Value() &&
			ledger.Selector(c.NodeTopology).Matches(labels.Set(n.Labels)) {
			return true
		}
	}
	return false
}
