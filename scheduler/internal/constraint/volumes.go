package constraint

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Volumes is a pod's claims. As a rule, it checks that a node can reach or get a volume for each.
type Volumes struct {
	storage *ledger.Storage
	claims  []*corev1.PersistentVolumeClaim
	bound   []*corev1.PersistentVolume
	// unbound is in order of size, so that a small claim doesn't take a large claim's volume.
	unbound []unboundClaim
}

func newVolumes(c *ledger.Cluster, p *Pod) (*Volumes, error) {
	if len(p.Claims) == 0 {
		return nil, nil
	}
	v := &Volumes{storage: &c.Storage}
	for i := range p.Object.Spec.Volumes {
		source := &p.Object.Spec.Volumes[i]
		name := ledger.ClaimName(p.Object, source)
		claim := v.storage.Claim(p.Namespace, name)
		if name == "" || slices.Contains(v.claims, claim) {
			continue
		}
		err := usable(claim, p.Object, source)
		if err == nil {
			err = v.add(claim)
		}
		if err != nil {
			return nil, fmt.Errorf("PersistentVolumeClaim %q %w", name, err)
		}
	}
	slices.SortStableFunc(v.unbound, func(a, b unboundClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	return v, nil
}

func usable(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, source *corev1.Volume) error {
	switch {
	case claim == nil && source.Ephemeral != nil:
		return fmt.Errorf("has not been created yet for the ephemeral volume %s", source.Name)
	case claim == nil:
		return fmt.Errorf("does not exist: create it in namespace %s", pod.Namespace)
	case claim.DeletionTimestamp != nil:
		return fmt.Errorf("is being deleted: create it again in namespace %s", pod.Namespace)
	case claim.Status.Phase == corev1.ClaimLost:
		return fmt.Errorf("has lost its volume %q: restore that, or make a new claim", claim.Spec.VolumeName)
	case source.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil:
		return fmt.Errorf("belongs to something else: delete it, or rename the ephemeral volume %s", source.Name)
	}
	return nil
}

// IsBound reports whether the volume controller has finished binding a claim.
func IsBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volume.AnnBindCompleted)
}

func (v *Volumes) add(claim *corev1.PersistentVolumeClaim) error {
	v.claims = append(v.claims, claim)
	if IsBound(claim) {
		pv := v.storage.Volumes[claim.Spec.VolumeName]
		if pv == nil {
			return fmt.Errorf("is bound to the volume %q, which does not exist: restore that, or make a new claim", claim.Spec.VolumeName)
		}
		v.bound = append(v.bound, pv)
		return nil
	}
	className := volume.GetPersistentVolumeClaimClass(claim)
	class := v.storage.Classes[className]
	if class == nil || claim.Spec.VolumeName != "" ||
		class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		return fmt.Errorf("is not bound yet: see its events, and its storage class %q", className)
	}
	u := unboundClaim{PersistentVolumeClaim: claim, class: class}
	for _, pv := range v.storage.Volumes {
		if volume.GetPersistentVolumeClass(pv) == className && (pv.Spec.ClaimRef == nil || volume.IsVolumeBoundToClaim(pv, claim)) {
			u.candidates = append(u.candidates, pv)
		}
	}
	slices.SortFunc(u.candidates, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	v.unbound = append(v.unbound, u)
	return nil
}

// Check implements [Rule].
func (v *Volumes) Check(n *ledger.Node) Miss {
	for _, pv := range v.bound {
		if !Reaches(n, pv) {
			return "no match for a volume's node affinity"
		}
	}
	_, miss := v.Plan(n)
	return miss
}

// Reaches reports whether a node meets a volume's node affinity.
func Reaches(n *ledger.Node, pv *corev1.PersistentVolume) bool {
	return volume.CheckNodeAffinity(asCSI(pv), n.Labels) == nil
}
