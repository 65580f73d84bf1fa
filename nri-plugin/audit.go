//go:build linux && cgo

package nriplugin

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/logs"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

// audit stops the containers that started without their grants while we were away, so that the
// kubelet makes them again. It tries until it succeeds or a new connection brings a new list.
func (p *plugin) audit(ctx context.Context) {
	var problem logs.Latch
	var missed []holding
	for {
		var retry <-chan time.Time
		if len(missed) > 0 {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case missed = <-p.missed:
		case <-retry:
		}
		missed = slices.DeleteFunc(missed, func(h holding) bool {
			err := p.stopMissed(ctx, h)
			if problem.Set(slog.LevelError, err) {
				p.warnNode("AuditFailed", err.Error())
			}
			return err == nil
		})
	}
}

func (p *plugin) kill(ctx context.Context, id string) error {
	cri, err := runtime.Dial(p.config.Root, p.config.CRISocket)
	if err != nil {
		return err
	}
	defer cri.Close()
	return cri.Kill(ctx, id)
}

func (p *plugin) stopMissed(ctx context.Context, h holding) error {
	if err := p.kill(ctx, h.id); err != nil {
		return fmt.Errorf("can't stop a container that runs without its grant: %w", err)
	}
	message := fmt.Sprintf("container %s started without its GPU grant while the gpuslice plugin was down, and was stopped", h.container)
	slog.Warn(message, "pod", h.String())
	p.metrics.stopped.Inc()
	p.warnPod(h.podID, "StartedWithoutGrant", message)
	go func() {
		if pod, err := p.livePod(ctx, h.podID); err == nil && pod != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever && !restartsItself(pod, h.container) {
			p.failPod(ctx, h.podID, "StartedWithoutGrant", message)
		}
	}()
	return nil
}

// restartsItself is true for a native sidecar, whatever the pod's policy.
func restartsItself(pod *corev1.Pod, container string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return c.Name == container && c.RestartPolicy != nil && *c.RestartPolicy != corev1.ContainerRestartPolicyNever
	})
}

// livePod asks the API server itself, and returns nil for a pod that is gone.
func (p *plugin) livePod(ctx context.Context, id podID) (pod *corev1.Pod, err error) {
	err = persist(ctx, func(ctx context.Context) (err error) {
		pod, err = p.client.CoreV1().Pods(id.namespace).Get(ctx, id.name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) || err == nil && pod.UID != id.uid {
		return nil, nil
	}
	return pod, err
}

// failPod ends a pod so that its controller replaces it. The kubelet may overwrite the status's
// reason, so a condition carries it too.
func (p *plugin) failPod(ctx context.Context, id podID, reason, message string) {
	patch := kube.Patch{Metadata: kube.PatchMeta{UID: id.uid}, Status: &kube.PatchStatus{
		Phase: corev1.PodFailed, Reason: reason, Message: message,
		Conditions: []corev1.PodCondition{{Type: "gpuslice.io/Failed", Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}},
	}}
	err := persist(ctx, func(ctx context.Context) error {
		_, err := p.client.CoreV1().Pods(id.namespace).Patch(ctx, id.name, types.StrategicMergePatchType, patch.JSON(), metav1.PatchOptions{}, "status")
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		slog.Error("can't fail a pod", "pod", id.String(), "reason", reason, "error", err)
	}
}
