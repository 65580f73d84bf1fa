package nodestate

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
	"github.com/gpuslice/gpuslice/internal/text"
)

// Uninstaller takes gpuslice off a cluster's nodes.
type Uninstaller struct {
	Client kubernetes.Interface
	// Namespace holds the Leases.
	Namespace string
	Names     api.Names
}

// CheckNoGrants returns an error that names the pods with live grants, if there are any.
func (u Uninstaller) CheckNoGrants(ctx context.Context) error {
	var holders []string
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return u.Client.CoreV1().Pods("").List(ctx, options)
	})
	err := pods.EachListItem(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}, func(object runtime.Object) error {
		pod := object.(*corev1.Pod)
		if grant, _ := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName); len(grant.Containers) > 0 {
			holders = append(holders, pod.Namespace+"/"+pod.Name)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	if len(holders) > 0 {
		return fmt.Errorf("grants are live on %s (%s), whose containers can't restart without gpuslice: delete them first, or pass --force",
			text.Count(len(holders), "pod"), text.Clip(strings.Join(holders, ", "), 300))
	}
	return nil
}

// StopPlugins deletes their DaemonSet, and waits a while for its pods to end. A node that is
// down never confirms that, so running out of patience is no error: the Leases decide.
func (u Uninstaller) StopPlugins(ctx context.Context, daemonSet string, patience time.Duration) error {
	sets := u.Client.AppsV1().DaemonSets(u.Namespace)
	if err := sets.Delete(ctx, daemonSet, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting DaemonSet %s: %w", daemonSet, err)
	}
	_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		_, err := sets.Get(ctx, daemonSet, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	})
	return ctx.Err()
}

// AwaitPlugins waits until no plugin runs, since one that does would publish everything again.
func (u Uninstaller) AwaitPlugins(ctx context.Context, patience time.Duration) error {
	var running []string
	deadline := time.Now().Add(patience)
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		leases, err := u.Client.CoordinationV1().Leases(u.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, fmt.Errorf("listing Leases: %w", err)
		}
		running = nil
		for i := range leases.Items {
			if node, ok := strings.CutPrefix(leases.Items[i].Name, api.LeasePrefix); ok && kube.LeaseLooksLive(&leases.Items[i], time.Now()) {
				running = append(running, node)
			}
		}
		return len(running) == 0 || time.Now().After(deadline), nil
	})
	if err == nil && len(running) > 0 {
		return fmt.Errorf("the plugin still runs on %s (%s): stop it first, with helm uninstall or by deleting its DaemonSet",
			text.Count(len(running), "node"), text.Clip(strings.Join(running, ", "), 300))
	}
	return err
}

// Clean withdraws every node and deletes the plugins' Leases. It calls done for each node changed.
func (u Uninstaller) Clean(ctx context.Context, done func(node string)) error {
	nodes, err := u.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		state := Withdrawn(node, u.Names)
		if _, tainted := state.taints(node); !tainted && len(state.annotationChanges(node)) == 0 {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			current, err := u.Client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return state.Write(ctx, u.Client, current)
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		done(node.Name)
	}
	// Last, since a node with an inventory and no Lease counts as usable.
	leases, err := u.Client.CoordinationV1().Leases(u.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing Leases: %w", err)
	}
	for _, lease := range leases.Items {
		if !strings.HasPrefix(lease.Name, api.LeasePrefix) {
			continue
		}
		if err := u.Client.CoordinationV1().Leases(u.Namespace).Delete(ctx, lease.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting Lease %s: %w", lease.Name, err)
		}
	}
	return nil
}
