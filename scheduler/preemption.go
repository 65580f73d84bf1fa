package scheduler

import (
	"context"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/text"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// nominate keeps a pod's future room in the ledger, on top of its victims', so that no pod of
// the same or a lower priority takes it as they leave. The caller holds mu.
func (t *term) nominate(ctx context.Context, e *entry, booked *ledger.Pod, victims []*ledger.Pod, misses *placement.Misses) {
	booked.Nominated = true
	t.cluster.SetPod(booked)
	t.nominees[e.pod.UID] = e
	t.park(e, e.ownShape(), wakeOn{onRoom: true, onNode: booked.Node, retryAt: time.Now().Add(refreshEvery)}, status{
		reason: placement.Unschedulable, nominated: booked.Node, gist: "nominated for " + booked.Node,
		message: fmt.Sprintf("needs %s; waiting for %s of lower priority to leave node %s", misses.Needs, text.Count(len(victims), "pod"), booked.Node),
	})
	for _, victim := range victims {
		if victim.Leaving {
			continue
		}
		leaving := *victim
		leaving.Leaving = true
		t.cluster.SetPod(&leaving)
		t.binding.Go(func() { t.evict(ctx, e, victim, &leaving) })
	}
}

// evict uses the Eviction API, so that the API server has the last word on disruption budgets.
func (t *term) evict(ctx context.Context, e *entry, victim, leaving *ledger.Pod) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := errLeaseInDoubt
	if t.lease.held() {
		err = t.client.CoreV1().RESTClient().Post().Namespace(victim.Namespace).Resource("pods").Name(victim.Name).SubResource("eviction").
			MaxRetries(0).Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: victim.Namespace, Name: victim.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(victim.UID))},
		}).Do(ctx).Error()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil || superseded(err) {
		t.metrics.preemptions.Inc()
		t.reports.event(kube.Event{
			About: kube.PodRef(victim.Namespace, victim.Name, victim.UID), Reason: "Preempted",
			// The UID, since the victim's owner may have no right to know the other namespace.
			Message: fmt.Sprintf("Preempted on node %s by pod %s, which has a higher priority", victim.Node, e.pod.UID),
		})
		return
	}
	if t.cluster.Pod(victim.UID) == leaving {
		t.cluster.SetPod(victim)
	}
	if t.nominees[e.pod.UID] == e {
		t.backOff(e, fmt.Errorf("can't evict a pod of lower priority from node %s: %w", victim.Node, err))
	}
}
