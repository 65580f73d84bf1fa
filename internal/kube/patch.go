package kube

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Patch is the body of a merge patch for a pod or a node. A nil value in a map deletes its key.
type Patch struct {
	Metadata PatchMeta    `json:"metadata"`
	Spec     *PatchSpec   `json:"spec,omitempty"`
	Status   *PatchStatus `json:"status,omitempty"`
}

// PatchMeta's UID and ResourceVersion are preconditions.
type PatchMeta struct {
	UID             types.UID          `json:"uid,omitempty"`
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

// PatchSpec replaces a node's taints.
type PatchSpec struct {
	Taints []corev1.Taint `json:"taints"`
}

// PatchStatus holds a node's resources, or a pod's conditions in a strategic merge.
type PatchStatus struct {
	Capacity          map[corev1.ResourceName]*string `json:"capacity,omitempty"`
	Allocatable       map[corev1.ResourceName]*string `json:"allocatable,omitempty"`
	Conditions        []corev1.PodCondition           `json:"conditions,omitempty"`
	NominatedNodeName *string                         `json:"nominatedNodeName,omitempty"`
	Phase             corev1.PodPhase                 `json:"phase,omitempty"`
	Reason            string                          `json:"reason,omitempty"`
	Message           string                          `json:"message,omitempty"`
}

// JSON encodes the patch.
func (p Patch) JSON() []byte {
	body, err := json.Marshal(p)
	if err != nil {
		panic(err) // Nothing in a Patch can fail to encode.
	}
	return body
}
