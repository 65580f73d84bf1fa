package constraint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// soleUse holds a pod back while another has one of its ReadWriteOncePod claims.
type soleUse struct {
	claims []types.NamespacedName
	users  int
}

func newSoleUse(c *ledger.Cluster, v *Volumes) Rule {
	var s soleUse
	for _, claim := range v.claims {
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			key := types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
			s.claims = append(s.claims, key)
			s.users += c.ClaimUsers(key)
		}
	}
	if s.users == 0 {
		return nil
	}
	return &s
}

func (s *soleUse) count(p *ledger.Pod, _ *ledger.Node, delta int) {
	for _, key := range s.claims {
		if p.Namespace == key.Namespace && slices.Contains(p.Claims, key.Name) {
			s.users += delta
		}
	}
}

func (s *soleUse) Check(*ledger.Node) Miss {
	if s.users > 0 {
		return "a ReadWriteOncePod claim that another pod uses"
	}
	return ""
}
