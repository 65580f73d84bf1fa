package scheduler

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
)

// fence voids the last leader's Bindings that are still on their way. Each names a pod's
// resourceVersion, so changing every pending pod is enough. It fails only if ctx ends.
func (t *term) fence(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := t.touchPending(ctx)
		if err != nil && ctx.Err() == nil {
			slog.Error("can't schedule until the last leader's Bindings are void", "error", err)
		}
		return err == nil, nil
	})
}

func (t *term) touchPending(ctx context.Context) error {
	pods, err := t.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
	if err != nil {
		return fmt.Errorf("listing pending pods: %w", err)
	}
	var group errgroup.Group
	group.SetLimit(bindWorkers)
	for i := range pods.Items {
		if pod := &pods.Items[i]; slices.Contains(t.config.Names, pod.Spec.SchedulerName) {
			group.Go(func() error { return t.touch(ctx, pod) })
		}
	}
	return group.Wait()
}

// touch gives a pod a new resourceVersion, unless something else already has.
func (t *term) touch(ctx context.Context, pod *corev1.Pod) error {
	err := t.patchPod(ctx, pod, kube.Patch{Metadata: kube.PatchMeta{Annotations: map[string]*string{api.FenceAnnotation: new(string(uuid.NewUUID()))}}})
	if err != nil && !superseded(err) {
		return fmt.Errorf("touching pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// patchPod changes exactly the given version of a pod. It goes through the status, which lets
// annotations change too, so that the scheduler needs no right to edit a pod's spec.
func (t *term) patchPod(ctx context.Context, pod *corev1.Pod, patch kube.Patch) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	patch.Metadata.ResourceVersion = pod.ResourceVersion
	_, err := t.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch.JSON(), metav1.PatchOptions{}, "status")
	return err
}

// superseded reports whether a write failed because its pod has changed or gone.
func superseded(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
