package constraint

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Unsupported returns an error if a pod has a hard constraint that no rule implements.
func Unsupported(pod *corev1.Pod) error {
	if len(pod.Spec.ResourceClaims) > 0 {
		return errors.New("spec.resourceClaims (DRA) is not supported: remove the claims, or use the default scheduler")
	}
	if marker := gangMarker(pod); marker != "" {
		return fmt.Errorf("gang scheduling (%s) is not supported: remove it if the pods may start one by one", marker)
	}
	for i := range pod.Spec.Volumes {
		// Such disks have conflict rules and attach limits of their own.
		if v := &pod.Spec.Volumes[i]; v.ISCSI != nil || v.RBD != nil || inTree().IsInlineMigratable(v) {
			return fmt.Errorf("volume %s names a disk in the pod itself, which is not supported: use a PersistentVolumeClaim", v.Name)
		}
	}
	return nil
}

func gangMarker(pod *corev1.Pod) string {
	if pod.Spec.SchedulingGroup != nil {
		return "spec.schedulingGroup"
	}
	for _, key := range []string{"scheduling.k8s.io/group-name", "gang.scheduling.koordinator.sh/name"} {
		if _, ok := pod.Annotations[key]; ok {
			return "the annotation " + key
		}
	}
	const label = "scheduling.x-k8s.io/pod-group"
	if _, ok := pod.Labels[label]; ok {
		return "the label " + label
	}
	return ""
}
