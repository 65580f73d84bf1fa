package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/gpuslice/gpuslice/internal/kube"
)

const (
	eventBacklog = 20_000
	eventWorkers = 2
	// maxYield is the longest that a report gives way to Bindings.
	maxYield = 100 * time.Millisecond
)

// reporter writes conditions and events. They give way to Bindings, so that neither a burst nor
// a crowd of pods that can't fit slows the pods that can.
type reporter struct {
	term       *term
	conditions workqueue.TypedRateLimitingInterface[types.UID]
	events     chan kube.Event
	unwritten  atomic.Int64
}

func newReporter(t *term) *reporter {
	return &reporter{
		term:       t,
		conditions: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](time.Second, time.Minute)),
		events:     make(chan kube.Event, eventBacklog),
	}
}

func (r *reporter) event(e kube.Event) {
	r.unwritten.Add(1)
	select {
	case r.events <- e:
	default:
		r.unwritten.Add(-1)
		slog.Debug("too many events are waiting, so one is dropped", "reason", e.Reason, "about", e.About.Name)
	}
}

// sync has a waiting pod's condition written, unless the pod shows it already. The caller holds mu.
func (r *reporter) sync(e *entry) {
	if outOfDate(e) {
		r.conditions.Add(e.pod.UID)
	}
}

func outOfDate(e *entry) bool {
	if e == nil || e.binding != nil || e.status.reason == "" {
		return false
	}
	c := scheduledCondition(e.object)
	return c == nil || c.Reason != string(e.status.reason) || c.Message != e.status.message || e.object.Status.NominatedNodeName != e.status.nominated
}

func scheduledCondition(pod *corev1.Pod) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodScheduled {
			return c
		}
	}
	return nil
}

func (r *reporter) run(ctx context.Context) {
	var workers sync.WaitGroup
	workers.Go(func() {
		for r.writeCondition(ctx) {
			r.yield(1)
		}
	})
	for range eventWorkers {
		workers.Go(func() { r.writeEvents(ctx) })
	}
	workers.Wait()
}

// yield waits while at least busy Bindings are being sent.
func (r *reporter) yield(busy int) {
	const step = 5 * time.Millisecond
	for waited := time.Duration(0); len(r.term.workers) >= busy && waited < maxYield; waited += step {
		time.Sleep(step)
	}
}

func (r *reporter) writeEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-r.events:
			if len(r.events) < eventBacklog/2 {
				r.yield(bindWorkers / 2)
			}
			writing, cancel := context.WithTimeout(ctx, writeTimeout)
			if err := e.Write(writing, r.term.client, component); err != nil && ctx.Err() == nil {
				slog.Warn("an event is lost", "error", err)
			}
			cancel()
			r.unwritten.Add(-1)
		}
	}
}

// drain gives the last events a moment, which a waiting standby pays for.
func (r *reporter) drain(ctx context.Context) {
	for deadline := time.Now().Add(drainTimeout / 4); r.unwritten.Load() > 0 && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (r *reporter) writeCondition(ctx context.Context) bool {
	uid, stopped := r.conditions.Get()
	if stopped {
		return false
	}
	defer r.conditions.Done(uid)
	t := r.term
	t.mu.Lock()
	e := t.queue.entries[uid]
	if !outOfDate(e) || ctx.Err() != nil {
		t.mu.Unlock()
		r.conditions.Forget(uid)
		return true
	}
	pod, want := e.object, e.status
	t.mu.Unlock()

	condition := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: string(want.reason), Message: want.message, LastTransitionTime: metav1.Now(),
	}
	if before := scheduledCondition(pod); before != nil {
		condition.LastTransitionTime = before.LastTransitionTime
	}
	err := t.patchPod(ctx, pod, kube.Patch{Status: &kube.PatchStatus{Conditions: []corev1.PodCondition{condition}, NominatedNodeName: &want.nominated}})
	switch {
	case err == nil:
		r.event(kube.Event{About: podRef(pod), Warning: true, Reason: "FailedScheduling", Message: want.message})
	case !superseded(err) && ctx.Err() == nil: // After a conflict, the newer version brings us back here.
		slog.Warn("can't tell a pod why it waits", "pod", pod.Namespace+"/"+pod.Name, "error", err)
		r.conditions.AddRateLimited(uid)
		return true
	}
	r.conditions.Forget(uid)
	return true
}
