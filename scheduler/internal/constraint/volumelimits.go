package constraint

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// attachment is one volume as a CSI driver counts it.
type attachment struct{ driver, handle string }

// newAttachLimits checks each CSI driver's limit of volumes on a node.
func newAttachLimits(v *Volumes) Rule {
	wanted := map[attachment]bool{}
	for _, claim := range v.claims {
		wanted[attachmentOf(v.storage, claim)] = true
	}
	return ruleFunc(func(n *ledger.Node) Miss {
		csiNode := v.storage.CSINodes[n.Name]
		if csiNode == nil {
			return ""
		}
		have := attachedTo(v.storage, n)
		added := map[string]int{}
		for a := range wanted {
			if !have[a] {
				added[a.driver]++
			}
		}
		for _, d := range csiNode.Spec.Drivers {
			total := added[d.Name]
			if total == 0 || d.Allocatable == nil || d.Allocatable.Count == nil {
				continue
			}
			for a := range have {
				if a.driver == d.Name {
					total++
				}
			}
			if total > int(*d.Allocatable.Count) {
				return Miss("too many volumes of " + d.Name)
			}
		}
		return ""
	})
}

// attachedTo includes volumes that are still attached after their pods have gone.
func attachedTo(s *ledger.Storage, n *ledger.Node) map[attachment]bool {
	have := map[attachment]bool{}
	for _, p := range n.Pods {
		for _, name := range p.Claims {
			if claim := s.Claim(p.Namespace, name); claim != nil {
				have[attachmentOf(s, claim)] = true
			}
		}
	}
	for _, a := range s.Attachments[n.Name] {
		if name := a.Spec.Source.PersistentVolumeName; name != nil && s.Volumes[*name] != nil {
			have[volumeAttachment(s.Volumes[*name])] = true
		}
	}
	return have
}

// attachmentOf counts a claim with no volume yet against its class's provisioner.
func attachmentOf(s *ledger.Storage, claim *corev1.PersistentVolumeClaim) attachment {
	if pv := s.Volumes[claim.Spec.VolumeName]; pv != nil {
		return volumeAttachment(pv)
	}
	class := s.Classes[volume.GetPersistentVolumeClaimClass(claim)]
	if class == nil {
		return attachment{}
	}
	driver, err := inTree().GetCSINameFromInTreeName(class.Provisioner)
	if err != nil {
		driver = class.Provisioner
	}
	return attachment{driver, "claim " + claim.Namespace + "/" + claim.Name}
}

func volumeAttachment(pv *corev1.PersistentVolume) attachment {
	if csi := asCSI(pv).Spec.CSI; csi != nil {
		return attachment{csi.Driver, csi.VolumeHandle}
	}
	return attachment{}
}

func inTree() csitranslation.CSITranslator { return csitranslation.New() }

// asCSI returns a cloud disk in its old in-tree form as the CSI volume that now serves it.
func asCSI(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	if pv.Spec.CSI == nil && inTree().IsPVMigratable(pv) {
		if translated, err := inTree().TranslateInTreePVToCSI(klog.Logger{}, pv); err == nil {
			return translated
		}
	}
	return pv
}
