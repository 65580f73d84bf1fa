package ledger

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Apply records an object of the API server, or that it is gone. Pods and nodes come as the
// results of [NewPod] and [NewNodeInfo]. Kinds that placement doesn't read are passed over.
func (c *Cluster) Apply(object metav1.Object, gone bool) {
	switch o := object.(type) {
	case *Pod:
		if gone || o.Node == "" {
			c.RemovePod(o.UID)
		} else {
			c.SetPod(o)
		}
	case *NodeInfo:
		if gone {
			c.setNode(o.Name, nil)
		} else {
			c.setNode(o.Name, o)
		}
	case *corev1.Namespace:
		set(c.namespaces, o.Name, o.Labels, gone)
	case *corev1.ResourceQuota:
		q := c.newQuota(o)
		put(c.quotas, o.Namespace, o.Name, q, gone || q == nil)
	case *policyv1.PodDisruptionBudget:
		put(c.budgets, o.Namespace, o.Name, newBudget(o), gone)
	default:
		c.Storage.apply(object, gone)
	}
}

func set[K comparable, V any](m map[K]V, key K, value V, gone bool) {
	if gone {
		delete(m, key)
	} else {
		m[key] = value
	}
}
