package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/component-helpers/storage/volume"

	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// claimTimeout is how long a pod keeps its room while a volume is provisioned, as in kube-scheduler.
const claimTimeout = 10 * time.Minute

// claimWrite is the change that gets one claim its volume: a volume's claimRef, or the node
// that the provisioner should serve.
type claimWrite struct {
	constraint.ClaimPlan
	// before and after are nil if the change has been made already.
	before, after metav1.Object
}

// assumeClaims puts the changes in the ledger ahead of the API server, so that the next pod
// picks other volumes. The caller holds mu.
func (t *term) assumeClaims(place placement.Placement) []claimWrite {
	var writes []claimWrite
	for _, plan := range place.Claims {
		w := claimWrite{ClaimPlan: plan}
		if plan.Volume != nil {
			// The error is for a claim whose kind isn't registered.
			if pv, changed, err := volume.GetBindVolumeToClaim(plan.Volume, plan.Claim); err == nil && changed {
				w.before, w.after = plan.Volume, pv
			}
		} else if plan.Claim.Annotations[volume.AnnSelectedNode] != place.Grant.Node {
			claim := plan.Claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnSelectedNode, place.Grant.Node)
			w.before, w.after = plan.Claim, claim
		}
		if w.after != nil {
			t.cluster.Apply(w.after, false)
		}
		writes = append(writes, w)
	}
	return writes
}

// bindClaims makes the changes, and waits for the volume controller to finish the job.
func (t *term) bindClaims(ctx context.Context, b *binding) error {
	for i, w := range b.claims {
		if err := t.writeClaim(ctx, w); err != nil {
			t.unassume(b.claims[i:])
			return fmt.Errorf("can't get a volume for the claim %s: %w", w.Claim.Name, err)
		}
	}
	err := wait.PollUntilContextTimeout(ctx, tick, claimTimeout, true, func(context.Context) (bool, error) { return t.claimsBound(b) })
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the pod's claims got no volumes in %s: see their events", claimTimeout)
	}
	return err
}

func (t *term) writeClaim(ctx context.Context, w claimWrite) (err error) {
	if !t.lease.held() {
		return errLeaseInDoubt
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	switch o := w.after.(type) {
	case *corev1.PersistentVolume:
		_, err = t.client.CoreV1().PersistentVolumes().Update(ctx, o.DeepCopy(), metav1.UpdateOptions{})
	case *corev1.PersistentVolumeClaim:
		_, err = t.client.CoreV1().PersistentVolumeClaims(o.Namespace).Update(ctx, o.DeepCopy(), metav1.UpdateOptions{})
	}
	return err
}

// unassume undoes assumeClaims wherever the informer hasn't brought anything newer.
func (t *term) unassume(writes []claimWrite) {
	t.mu.Lock()
	defer t.mu.Unlock()
	storage := &t.cluster.Storage
	for _, w := range writes {
		if w.after != nil && (w.after == storage.Volumes[w.after.GetName()] || w.after == storage.Claim(w.Claim.Namespace, w.Claim.Name)) {
			t.cluster.Apply(w.before, false)
		}
	}
}

func (t *term) claimsBound(b *binding) (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	node, storage := t.cluster.Node(b.booked.Node), &t.cluster.Storage
	if b.entry.binding != b || node == nil {
		return false, errors.New("the pod or its node changed while its claims were being bound")
	}
	done := true
	for _, w := range b.claims {
		claim := storage.Claim(w.Claim.Namespace, w.Claim.Name)
		switch {
		case claim == nil || claim.UID != w.Claim.UID:
			return false, fmt.Errorf("the claim %s was deleted", w.Claim.Name)
		case constraint.IsBound(claim) && storage.Volumes[claim.Spec.VolumeName] != nil:
			if !constraint.Reaches(node, storage.Volumes[claim.Spec.VolumeName]) {
				return false, fmt.Errorf("the claim %s got a volume that node %s can't reach", claim.Name, node.Name)
			}
		case w.Volume == nil && claim.Annotations[volume.AnnSelectedNode] != node.Name:
			return false, fmt.Errorf("the provisioner gave up on the claim %s for node %s: see the claim's events", claim.Name, node.Name)
		case w.Volume != nil && (storage.Volumes[w.Volume.Name] == nil || !volume.IsVolumeBoundToClaim(storage.Volumes[w.Volume.Name], claim)):
			return false, fmt.Errorf("the volume %s is no longer there for the claim %s", w.Volume.Name, claim.Name)
		default:
			done = false
		}
	}
	return done, nil
}
