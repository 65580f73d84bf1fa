package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

var errLeaseInDoubt = errors.New("the scheduler's Lease is overdue for renewal")

// binding is a decision on its way to the API server.
//
// Its room stays reserved for as long as it could land: until it is refused with no attempt
// unanswered, or the informer shows any other version of the pod than the one that it names.
type binding struct {
	entry  *entry
	object *corev1.Pod
	booked *ledger.Pod
	place  placement.Placement
	claims []claimWrite
	// outdated is closed when the informer shows another version of the pod.
	outdated chan struct{}
	// failure is why it is being given up, for the pod's next version to show. mu guards it.
	failure error
}

// reserve books the room, so that the next decision already sees it as taken. The caller holds mu.
func (t *term) reserve(e *entry, booked *ledger.Pod, place placement.Placement) *binding {
	t.queue.leaveGroup(e)
	t.cluster.SetPod(booked)
	t.queue.sharedChanged()
	e.binding = &binding{e, e.object, booked, place, t.assumeClaims(place), make(chan struct{}), nil}
	return e.binding
}

// bind gives up its worker token after the first attempt, so that a few stuck pods can't
// hold up the rest.
func (t *term) bind(ctx context.Context, b *binding) {
	releaseWorker := sync.OnceFunc(func() { <-t.workers })
	defer releaseWorker()
	var err error
	if len(b.claims) > 0 {
		releaseWorker()
		err = t.bindClaims(ctx, b)
	}
	if err == nil {
		err = t.deliver(ctx, b, releaseWorker)
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	slog.Warn("can't bind", "pod", b.booked.Key(), "node", b.booked.Node, "error", err)
	t.mu.Lock()
	defer t.mu.Unlock()
	if b.entry.binding == b {
		t.backOff(b.entry, err)
	}
}

// deliver sends the same Binding until its fate is known. An error means that it can't land.
func (t *term) deliver(ctx context.Context, b *binding, attempted func()) error {
	body, err := newBinding(b.object, b.entry.pod.Request, b.place.Grant)
	if err != nil {
		return err
	}
	inDoubt := false
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := t.send(ctx, body)
		attempted()
		switch {
		case err == nil:
			t.bound(b)
			return t.settle(inDoubt)
		case superseded(err) && t.hasChanged(ctx, b.object):
			if inDoubt {
				t.announceIfBound(ctx, b)
			}
			return t.settle(inDoubt)
		case errors.Is(err, errLeaseInDoubt), apierrors.IsTooManyRequests(err):
		case kube.Refused(err) && !inDoubt:
			return fmt.Errorf("the API server refused the Binding to node %s: %w", b.booked.Node, err)
		case kube.Refused(err) || pause == time.Second:
			// Repeating isn't helping. Changing the pod voids every attempt, and brings a new decision.
			t.mu.Lock()
			b.failure = fmt.Errorf("the Binding to node %s keeps failing: %w", b.booked.Node, err)
			t.mu.Unlock()
			if t.touch(ctx, b.object) == nil {
				return t.settle(inDoubt)
			}
			fallthrough
		default:
			if !inDoubt {
				inDoubt = true
				t.unsettled.Add(1)
			}
		}
		select {
		case <-b.outdated:
			if inDoubt {
				t.announceIfBound(ctx, b)
			}
			return t.settle(inDoubt)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (t *term) settle(wasInDoubt bool) error {
	if wasInDoubt {
		t.unsettled.Add(-1)
	}
	return nil
}

// send makes one attempt. client-go's own retries would hide an unanswered one, and skip the
// check of the Lease.
func (t *term) send(ctx context.Context, body *corev1.Binding) error {
	if !t.lease.held() {
		return errLeaseInDoubt
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return t.client.CoreV1().RESTClient().Post().Namespace(body.Namespace).Resource("pods").Name(body.Name).SubResource("binding").
		MaxRetries(0).Body(body).Do(ctx).Error()
}

// hasChanged tells a true conflict, of which the informer will hear, from a webhook's 409.
func (t *term) hasChanged(ctx context.Context, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	current, err := t.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && current.ResourceVersion != pod.ResourceVersion
}

// announceIfBound is for a Binding whose answer was lost.
func (t *term) announceIfBound(ctx context.Context, b *binding) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	pod, err := t.client.CoreV1().Pods(b.object.Namespace).Get(ctx, b.object.Name, metav1.GetOptions{})
	if err == nil && pod.UID == b.object.UID && ledger.NewPod(pod).SamePlace(b.booked) {
		t.bound(b)
	}
}

func (t *term) bound(b *binding) {
	t.metrics.bound.Observe(time.Since(b.entry.since).Seconds())
	var message strings.Builder
	fmt.Fprintf(&message, "Assigned %s to %s", b.booked.Key(), b.booked.Node)
	for _, s := range b.booked.Slices {
		fmt.Fprintf(&message, "; %s gets %s", s.Container, describeSlice(s.Slice))
	}
	slog.Debug(message.String())
	t.reports.event(kube.Event{About: podRef(b.object), Reason: "Scheduled", Message: message.String()})
	for _, warning := range b.entry.pod.Request.Warnings {
		t.reports.event(kube.Event{About: podRef(b.object), Warning: true, Reason: "IgnoredRequest", Message: warning})
	}
}
