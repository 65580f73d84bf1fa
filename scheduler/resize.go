package scheduler

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// resize is one version of a bound pod whose grant may have to change. It takes two writes: the
// new amounts with the previous ones beside them, and, once the node has confirmed, without.
// So what is booked follows from the grant alone, whoever leads.
type resize struct {
	*ledger.Pod
	object  *corev1.Pod
	grant   api.Grant
	request api.PodRequest
	invalid error
}

type resizeState struct {
	*resize
	// writing is set from the decision until another version of the pod arrives.
	writing bool
	next    time.Time
	// told is the request that the pod has been told can't be met.
	told string
}

// newResize returns nil for a pod that plainly has what it asks for, as nearly all do. Limits
// can't be edited, so only a pod that asks in annotations is looked at.
func newResize(pod *corev1.Pod, parser api.Parser) *resize {
	grant, _ := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName)
	annotated := slices.ContainsFunc([]corev1.ResourceName{parser.Names.Memory, parser.Names.MemoryPercentage, parser.Names.Cores},
		func(name corev1.ResourceName) bool { return pod.Annotations[string(name)] != "" })
	if len(grant.Containers) == 0 || !annotated && grant.Previous == nil {
		return nil
	}
	r := &resize{object: pod, grant: grant}
	r.request, r.invalid = parser.Parse(pod)
	differs := func(c api.ContainerRequest) bool {
		have := grant.Containers[c.Name]
		return len(have) != c.GPUs || have[0].Memory != c.Memory || have[0].Cores != c.Cores
	}
	if r.invalid == nil && grant.Previous == nil && !slices.ContainsFunc(r.request.Containers, differs) {
		return nil
	}
	if r.Pod = ledger.NewPod(pod); r.Node == "" {
		return nil
	}
	return r
}

func (t *term) applyResize(r *resize, gone bool) {
	before := t.resizes[r.UID]
	if before != nil && !gone && before.ResourceVersion == r.ResourceVersion {
		return // A list has shown it again, and its reservation must stand.
	}
	delete(t.resizes, r.UID)
	t.applyPod(r.Pod, gone)
	if !gone && !r.Leaving {
		t.resizes[r.UID] = &resizeState{resize: r}
		if before != nil {
			t.resizes[r.UID].told = before.told
		}
	}
}

func (t *term) plan(r *resize) (next api.Grant, changed bool, err error) {
	if n := t.cluster.Node(r.Node); n != nil && r.grant.Previous != nil && n.Resized.Pods[r.UID] >= r.grant.Generation {
		next = r.grant
		next.Previous = nil
		return next, true, nil
	}
	if r.invalid != nil {
		return r.grant, true, r.invalid
	}
	return placement.Resize(t.cluster, r.Pod, &r.object.Spec, r.grant, r.request)
}

// advanceResizes tries each resize that has no write under way. The caller holds mu.
func (t *term) advanceResizes(ctx context.Context, now time.Time) {
	for uid, r := range t.resizes {
		// A preemption counts on the room of a victim that isn't shown as leaving yet.
		if booked := t.cluster.Pod(uid); r.writing || now.Before(r.next) || booked == nil || booked.Leaving {
			continue
		}
		next, changed, err := t.plan(r.resize)
		switch {
		case err != nil:
			r.next = now.Add(time.Second)
			asked := placement.Needs(r.request)
			if r.invalid != nil {
				asked = r.invalid.Error()
			}
			if r.told != asked {
				r.told = asked
				t.reports.event(kube.Event{About: podRef(r.object), Warning: true, Reason: "ResizeRefused", Message: "The slice keeps its size: " + err.Error()})
			}
		case changed:
			r.writing, r.told = true, ""
			if next.Previous != nil {
				t.cluster.SetPod(r.With(next, &r.object.Spec))
			}
			t.unsettled.Add(1)
			t.binding.Go(func() { t.writeGrant(ctx, r, next) })
		case r.grant.Previous == nil:
			delete(t.resizes, uid)
		}
	}
}

// writeGrant repeats the write until the pod has changed, by it or by anything else. Until then
// the room stays reserved, as for a Binding.
func (t *term) writeGrant(ctx context.Context, r *resizeState, next api.Grant) {
	patch := kube.Patch{Metadata: kube.PatchMeta{Annotations: map[string]*string{api.GrantAnnotation: new(next.Encode())}}}
	for pause := tick; ; pause = min(2*pause, 30*time.Second) {
		err := errLeaseInDoubt
		if t.lease.held() {
			err = t.patchPod(ctx, r.object, patch)
		}
		if err == nil && next.Previous != nil {
			t.reports.event(kube.Event{About: podRef(r.object), Reason: "Resizing", Message: "Granted " + placement.Needs(r.request)})
		}
		if err == nil || superseded(err) {
			t.unsettled.Add(-1)
			return
		}
		slog.Warn("can't write a resized grant", "pod", r.Key(), "error", err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// fenceResizes does for resizes what fence does for Bindings. They are known only once the view
// is read, so it waits for the view to show each touch.
func (t *term) fenceResizes(ctx context.Context) error {
	var doubtful []*resizeState
	t.mu.Lock()
	for _, r := range t.resizes {
		if _, changed, _ := t.plan(r.resize); changed {
			doubtful = append(doubtful, r)
		}
	}
	t.mu.Unlock()
	return wait.PollUntilContextCancel(ctx, tick, true, func(ctx context.Context) (bool, error) {
		t.mu.Lock()
		doubtful = slices.DeleteFunc(doubtful, func(r *resizeState) bool { return t.resizes[r.UID] != r })
		t.mu.Unlock()
		for _, r := range doubtful {
			_ = t.touch(ctx, r.object) // It is tried again until the pod changes.
		}
		return len(doubtful) == 0, nil
	})
}
