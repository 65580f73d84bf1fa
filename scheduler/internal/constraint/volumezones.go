package constraint

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// newZones checks the zone and region labels that older volumes have in place of node affinity.
func newZones(v *Volumes) Rule {
	// A volume's old label also matches the node's current one.
	current := map[string]string{
		corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone, corev1.LabelTopologyZone: corev1.LabelTopologyZone,
		corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion, corev1.LabelTopologyRegion: corev1.LabelTopologyRegion,
	}
	type zones struct {
		key    string
		values []string
	}
	var wanted []zones
	for _, pv := range v.bound {
		for key := range current {
			if value := pv.Labels[key]; value != "" {
				wanted = append(wanted, zones{key, strings.Split(value, "__")})
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	return ruleFunc(func(n *ledger.Node) Miss {
		// A node with none of the labels is taken to be in a cluster of one zone.
		zoned := false
		for key := range current {
			_, ok := n.Labels[key]
			zoned = zoned || ok
		}
		for _, w := range wanted {
			value, ok := n.Labels[w.key]
			if !ok {
				value = n.Labels[current[w.key]]
			}
			if zoned && !slices.Contains(w.values, value) {
				return "no match for a volume's zone"
			}
		}
		return ""
	})
}
