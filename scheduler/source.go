package scheduler

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// source is one kind of object that placement depends on.
type source struct {
	client              cache.Getter
	resource, namespace string
	fields              string
	example             runtime.Object
}

// gpuSources is enough to say who holds what.
func gpuSources(client kubernetes.Interface, leaseNamespace string) []source {
	core := client.CoreV1().RESTClient()
	return []source{
		{core, "nodes", "", "", &corev1.Node{}},
		{core, "pods", "", "status.phase!=Succeeded,status.phase!=Failed", &corev1.Pod{}},
		{client.CoordinationV1().RESTClient(), "leases", leaseNamespace, "", &coordinationv1.Lease{}},
	}
}

func allSources(client kubernetes.Interface, leaseNamespace string) []source {
	core, storage := client.CoreV1().RESTClient(), client.StorageV1().RESTClient()
	return append(gpuSources(client, leaseNamespace),
		source{core, "namespaces", "", "", &corev1.Namespace{}},
		source{core, "resourcequotas", "", "", &corev1.ResourceQuota{}},
		source{core, "persistentvolumeclaims", "", "", &corev1.PersistentVolumeClaim{}},
		source{core, "persistentvolumes", "", "", &corev1.PersistentVolume{}},
		source{client.PolicyV1().RESTClient(), "poddisruptionbudgets", "", "", &policyv1.PodDisruptionBudget{}},
		source{storage, "storageclasses", "", "", &storagev1.StorageClass{}},
		source{storage, "csidrivers", "", "", &storagev1.CSIDriver{}},
		source{storage, "csinodes", "", "", &storagev1.CSINode{}},
		source{storage, "csistoragecapacities", "", "", &storagev1.CSIStorageCapacity{}},
		source{storage, "volumeattachments", "", "", &storagev1.VolumeAttachment{}},
	)
}

func (s source) listWatch() *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(s.client, s.resource, s.namespace, func(options *metav1.ListOptions) {
		options.FieldSelector = s.fields
		// An informer's first list accepts any old state. A new leader's must hold every grant.
		if !options.Watch && options.ResourceVersion == "0" {
			options.ResourceVersion = ""
		}
	})
}

// each reads the objects once.
func (s source) each(ctx context.Context, visit func(metav1.Object)) error {
	err := pager.New(s.listWatch().ListWithContext).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		visit(object.(metav1.Object))
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", s.resource, err)
	}
	return nil
}

// watch passes every change to apply, until ctx ends. Only what condense returns is kept in
// memory. It must accept its own results.
func (s source) watch(ctx context.Context, condense func(metav1.Object) metav1.Object, apply func(o metav1.Object, gone bool)) cache.InformerSynced {
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: s.listWatch(),
		ObjectType:    s.example,
		Transform: func(object any) (any, error) {
			if o, ok := object.(metav1.Object); ok {
				return condense(o), nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { apply(object.(metav1.Object), false) },
			UpdateFunc: func(before, after any) {
				// While the watch was down, an object may have been replaced under the same name.
				old, current := before.(metav1.Object), after.(metav1.Object)
				if old.GetUID() != current.GetUID() {
					apply(old, true)
				}
				apply(current, false)
			},
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				apply(object.(metav1.Object), true)
			},
		},
	})
	go controller.RunWithContext(ctx)
	return controller.HasSynced
}
