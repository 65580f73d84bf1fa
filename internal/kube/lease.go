package kube

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// InNamespace calls create, making the namespace first if that is what it lacks. Only a daemon
// run by hand gets that far: under the chart the namespace exists, and RBAC would refuse.
func InNamespace(ctx context.Context, client kubernetes.Interface, namespace string, create func() error) error {
	if err := create(); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("namespace %s is missing, so create it or pass --namespace: %w", namespace, err)
	}
	return create()
}

// LeaseTerm returns how long a renewal counts. It is 0 for a Lease that its holder gave up.
func LeaseTerm(lease *coordinationv1.Lease) time.Duration {
	s := lease.Spec
	if s.HolderIdentity == nil || *s.HolderIdentity == "" || s.LeaseDurationSeconds == nil || s.RenewTime == nil {
		return 0
	}
	return time.Duration(*s.LeaseDurationSeconds) * time.Second
}

// LeaseLooksLive trusts the holder's clock, for a reader that has seen the Lease only once.
func LeaseLooksLive(lease *coordinationv1.Lease, now time.Time) bool {
	term := LeaseTerm(lease)
	return term > 0 && now.Sub(lease.Spec.RenewTime.Time) < term
}
