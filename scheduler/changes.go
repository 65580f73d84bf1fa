package scheduler

import (
	"log/slog"
	"reflect"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// condense keeps whole only the pods that wait for us, to be placed or resized.
func (t *term) condense(object metav1.Object) metav1.Object {
	object.SetManagedFields(nil)
	if pod, ok := object.(*corev1.Pod); ok && slices.Contains(t.config.Names, pod.Spec.SchedulerName) {
		if awaitsPlacement(pod) {
			return pod
		}
		if r := newResize(pod, t.config.Parser); r != nil {
			return r
		}
	}
	return condense(object)
}

// condense returns an object in the form that the ledger takes.
func condense(object metav1.Object) metav1.Object {
	switch o := object.(type) {
	case *corev1.Pod:
		return ledger.NewPod(o)
	case *corev1.Node:
		return ledger.NewNodeInfo(o)
	}
	return object
}

// awaitsPlacement is false for a gated pod, which the API server has already given its reason.
func awaitsPlacement(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 &&
		pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// apply takes one change from an informer.
func (t *term) apply(object metav1.Object, gone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch o := object.(type) {
	case *corev1.Pod:
		t.applyPending(o, gone)
	case *ledger.Pod:
		delete(t.resizes, o.UID)
		t.applyPod(o, gone)
	case *resize:
		t.applyResize(o, gone)
	case *ledger.NodeInfo:
		t.applyNode(o, gone)
	case *coordinationv1.Lease:
		t.applyLease(o, gone)
	default:
		t.cluster.Apply(o, gone)
		t.queue.sharedChanged()
	}
	if t.queue.due() {
		t.wake()
	}
}

func (t *term) applyPending(pod *corev1.Pod, gone bool) {
	e := t.queue.entries[pod.UID]
	switch {
	case gone:
		t.forget(e)
		t.free(pod.UID)
	case e == nil:
		t.queue.add(newEntry(pod, t.config.Parser, time.Now()))
	case e.object.ResourceVersion == pod.ResourceVersion:
	case e.binding == nil && sameDemand(e.object, pod):
		e.refresh(pod)
		t.reports.sync(e)
	default:
		// A Binding for the old version can no longer land, so its room is free.
		b := e.binding
		t.forget(e)
		t.free(pod.UID)
		next := newEntry(pod, t.config.Parser, e.since)
		next.status, next.failures = e.status, e.failures
		t.queue.add(next)
		if b != nil && b.failure != nil {
			t.backOff(next, b.failure)
		}
	}
}

// applyPod takes a pod that is bound, finished, gated, or waiting for another scheduler.
func (t *term) applyPod(p *ledger.Pod, gone bool) {
	t.forget(t.queue.entries[p.UID])
	if gone || p.Node == "" {
		t.free(p.UID)
		return
	}
	before := t.cluster.Pod(p.UID)
	t.cluster.SetPod(p)
	if p.GrantProblem != "" && (before == nil || before.GrantProblem == "") {
		slog.Error("a grant can't be read, so its node takes no new slices", "pod", p.Key(), "node", p.Node, "error", p.GrantProblem)
	}
	switch {
	case before == nil:
		t.queue.sharedChanged()
	case !before.SamePlace(p) || before.Nominated || before.Leaving != p.Leaving || before.GrantProblem != p.GrantProblem ||
		!reflect.DeepEqual(before.Resources, p.Resources) || !reflect.DeepEqual(before.Labels, p.Labels):
		t.queue.nodeChanged(before.Node)
	}
}

func (t *term) applyNode(info *ledger.NodeInfo, gone bool) {
	before := t.cluster.Node(info.Name)
	if !gone && before != nil && before.Same(info) {
		return
	}
	if !gone && info.Problem != "" && (before == nil || before.Problem != info.Problem) {
		slog.Error("a node's GPUs can't be used", "node", info.Name, "error", info.Problem)
		t.reports.event(kube.Event{About: kube.NodeRef(info.Name), Warning: true, Reason: "InvalidInventory", Message: info.Problem})
	}
	t.cluster.Apply(info, gone)
	t.queue.nodeChanged(info.Name)
}

func (t *term) applyLease(lease *coordinationv1.Lease, gone bool) {
	name, ok := leaseNode(lease)
	if !ok {
		return
	}
	silent := t.plugins.observe(name, lease, gone, time.Now())
	if n := t.cluster.Node(name); n != nil && n.Silent && !silent {
		t.queue.nodeChanged(name)
	}
	t.cluster.SetSilent(name, silent)
}
