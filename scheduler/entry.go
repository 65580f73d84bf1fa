package scheduler

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// entry is a pod that waits for us. It is in exactly one place: the active heap, a waiting
// group, or a Binding.
type entry struct {
	object *corev1.Pod
	pod    *constraint.Pod
	// refusal is set if the pod must change before it can run.
	refusal *placement.Misses
	since   time.Time

	// index is the place in the active heap, or -1.
	index   int
	group   *group
	binding *binding
	// failures counts refused writes, for the backoff.
	failures int
	status   status
}

// status is what a waiting pod's condition should say.
type status struct {
	reason        placement.Reason
	message, gist string
	nominated     string
}

func newEntry(object *corev1.Pod, parser api.Parser, since time.Time) *entry {
	pod, refusal := admit(object, parser)
	return &entry{object: object, pod: pod, refusal: refusal, since: since, index: -1}
}

// admit prepares a pod for placement, and says if it can never be placed as it is.
func admit(object *corev1.Pod, parser api.Parser) (*constraint.Pod, *placement.Misses) {
	request, err := parser.Parse(object)
	if err == nil {
		_, err = requiredPlugins(object, request)
	}
	pod := constraint.NewPod(object, request, parser)
	if err != nil {
		return pod, &placement.Misses{Reason: placement.InvalidRequest, Blocked: err.Error()}
	}
	if err := constraint.Unsupported(object); err != nil {
		return pod, &placement.Misses{Reason: placement.Unsupported, Blocked: err.Error()}
	}
	return pod, nil
}

// sameDemand reports whether an update, such as our own condition, leaves placement as it was.
func sameDemand(a, b *corev1.Pod) bool {
	return maps.Equal(a.Annotations, b.Annotations) && maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(&a.Spec, &b.Spec)
}

// refresh takes a new version with the same demand.
func (e *entry) refresh(object *corev1.Pod) {
	e.object, e.pod.Object = object, object
}

// before orders the queue: by priority, then by age.
func (e *entry) before(o *entry) bool {
	a, b := e.pod, o.pod
	switch {
	case a.Priority != b.Priority:
		return a.Priority > b.Priority
	case !a.CreationTimestamp.Equal(&b.CreationTimestamp):
		return a.CreationTimestamp.Before(&b.CreationTimestamp)
	case !e.since.Equal(o.since):
		return e.since.Before(o.since)
	}
	return a.UID < b.UID
}

// shape is equal for pods that placement can't tell apart, as a Deployment's are.
type shape [sha256.Size]byte

func (e *entry) shape() shape {
	spec := &e.object.Spec
	text, err := json.Marshal([]any{
		e.pod.Namespace, e.pod.Labels, e.pod.Priority, e.pod.Resources, e.pod.Ports, e.pod.Claims, e.pod.Request,
		spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, spec.PreemptionPolicy,
		spec.PriorityClassName, spec.ActiveDeadlineSeconds != nil, e.object.Status.QOSClass, e.pod.Features.String(),
	})
	if err != nil {
		return e.ownShape()
	}
	return sha256.Sum256(text)
}

// ownShape is shared with no other pod.
func (e *entry) ownShape() shape { return sha256.Sum256([]byte(e.pod.UID)) }
