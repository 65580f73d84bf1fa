package scheduler

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// writeRefused is the condition's reason while the API server refuses a write for the pod.
const writeRefused placement.Reason = "SchedulerError"

// decide reserves a place for a pod and returns its Binding, or makes it wait. The caller holds mu.
func (t *term) decide(ctx context.Context, e *entry) *binding {
	if e.refusal != nil {
		t.park(e, e.ownShape(), wakeOn{}, statusOf(e.refusal))
		return nil
	}
	start := time.Now()
	defer func() { t.metrics.decision.Observe(time.Since(start).Seconds()) }()

	kept := t.cluster.RemovePod(e.pod.UID)
	delete(t.nominees, e.pod.UID)
	outranked := t.liftNominations(e.pod.Priority)
	place, misses := placement.Place(t.cluster, e.pod, t.policies)
	var preemption *placement.Preemption
	if misses != nil {
		if preemption = placement.Preempt(t.cluster, e.pod, t.policies); preemption != nil {
			place = preemption.Placement
		}
	}
	// A nominee that plans the same again has changed nothing, and must not wake itself.
	booked := e.pod.With(place.Grant, &e.object.Spec)
	moved := kept == nil || !kept.SamePlace(booked)
	for _, p := range outranked {
		t.cluster.SetPod(p)
		if moved && p.Node == booked.Node {
			t.queue.nodeChanged(p.Node) // Its room may be gone, so it must plan again.
		}
	}
	if moved && kept != nil {
		t.queue.nodeChanged(kept.Node)
	}

	switch {
	case misses == nil:
		return t.reserve(e, booked, place)
	case preemption != nil:
		t.nominate(ctx, e, booked, preemption.Victims, misses)
	default:
		wake := t.queue.waitFor(misses, time.Since(start), time.Now())
		// A disruption budget may come to allow an eviction.
		wake.onShared = wake.onShared || placement.CanPreempt(t.cluster, e.pod)
		t.park(e, e.shape(), wake, statusOf(misses))
	}
	return nil
}

// liftNominations takes the room kept for less important pods out of the ledger, and returns it.
func (t *term) liftNominations(priority int32) []*ledger.Pod {
	var lifted []*ledger.Pod
	for uid, e := range t.nominees {
		if e.pod.Priority < priority {
			lifted = append(lifted, t.cluster.RemovePod(uid))
		}
	}
	return lifted
}

func statusOf(m *placement.Misses) status {
	return status{reason: m.Reason, message: m.String(), gist: m.Gist()}
}

// park makes a pod wait, and tells it why. Its group has the same reason, so is told too.
func (t *term) park(e *entry, s shape, wake wakeOn, why status) {
	why.message = text.Clip(text.Plain(why.message), kube.MaxMessage)
	g := t.queue.park(e, s, wake)
	told := []*entry{e}
	if g.gist != why.gist {
		g.gist, told = why.gist, g.entries
	}
	for _, member := range told {
		if member.status.gist != why.gist {
			member.status = why
		}
		t.reports.sync(member)
	}
}

// backOff makes a pod wait after the API server refused a write for it. The caller holds mu.
func (t *term) backOff(e *entry, err error) {
	t.free(e.pod.UID)
	e.binding = nil
	e.failures++
	t.metrics.refusals.Inc()
	message := fmt.Sprintf("%v; gpuslice will try again", err)
	retryAt := time.Now().Add(time.Second << min(e.failures-1, 5) / 2)
	t.park(e, e.ownShape(), wakeOn{retryAt: retryAt}, status{reason: writeRefused, message: message, gist: message})
	t.wake()
}

// forget drops a pod from the queue, if it is there. What it has in the ledger stays.
func (t *term) forget(e *entry) {
	if e == nil {
		return
	}
	t.queue.remove(e)
	delete(t.nominees, e.pod.UID)
	if e.binding != nil {
		close(e.binding.outdated)
		e.binding = nil
	}
}

// free releases whatever a pod holds, was reserved or was nominated for.
func (t *term) free(uid types.UID) {
	delete(t.nominees, uid)
	if p := t.cluster.RemovePod(uid); p != nil {
		t.queue.nodeChanged(p.Node)
	}
}
