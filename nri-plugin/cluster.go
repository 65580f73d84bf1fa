//go:build linux && cgo

package nriplugin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/gpuslice/gpuslice/api"
)

const byUID = "uid"

// clusterView is this node and its pods, as the API server last showed them.
type clusterView struct {
	name        string
	nodes, pods cache.SharedIndexInformer
}

// newClusterView calls changed at every change, and regranted when a pod's grant is rewritten.
func newClusterView(client kubernetes.Interface, name string, changed, regranted func()) *clusterView {
	core := client.CoreV1().RESTClient()
	v := &clusterView{
		name:  name,
		nodes: cache.NewSharedIndexInformer(cache.NewListWatchFromClient(core, "nodes", "", fields.OneTermEqualSelector("metadata.name", name)), &corev1.Node{}, 0, nil),
		pods: cache.NewSharedIndexInformer(cache.NewListWatchFromClient(core, "pods", "", fields.OneTermEqualSelector("spec.nodeName", name)), &corev1.Pod{}, 0,
			cache.Indexers{byUID: func(pod any) ([]string, error) { return []string{string(pod.(*corev1.Pod).UID)}, nil }}),
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		DeleteFunc: func(any) { changed() },
		UpdateFunc: func(before, after any) {
			changed()
			if pod, ok := after.(*corev1.Pod); ok && pod.Annotations[api.GrantAnnotation] != before.(*corev1.Pod).Annotations[api.GrantAnnotation] {
				regranted()
			}
		},
	}
	// These fail only for an informer that has started or stopped.
	_ = v.pods.SetTransform(func(object any) (any, error) {
		if pod, ok := object.(*corev1.Pod); ok {
			pod.ManagedFields = nil
		}
		return object, nil
	})
	_, _ = v.nodes.AddEventHandler(handler)
	_, _ = v.pods.AddEventHandler(handler)
	return v
}

// run doesn't wait for the informers, which can be slow to stop while the API server is away.
func (v *clusterView) run(ctx context.Context) {
	go v.nodes.RunWithContext(ctx)
	go v.pods.RunWithContext(ctx)
}

func (v *clusterView) synced() bool { return v.nodes.HasSynced() && v.pods.HasSynced() }

// node returns nil while the API server has no Node of our name.
func (v *clusterView) node() *corev1.Node {
	object, _, _ := v.nodes.GetStore().GetByKey(v.name)
	node, _ := object.(*corev1.Node)
	return node
}

func (v *clusterView) pod(uid types.UID) *corev1.Pod {
	if found, _ := v.pods.GetIndexer().ByIndex(byUID, string(uid)); len(found) > 0 {
		return found[0].(*corev1.Pod)
	}
	return nil
}

// boundPods leaves out those that have finished.
func (v *clusterView) boundPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, object := range v.pods.GetStore().List() {
		if pod := object.(*corev1.Pod); !finished(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// grantOfPod is empty for a grant that can't be read, which the hooks refuse with the reason.
func grantOfPod(pod *corev1.Pod) api.Grant {
	grant, _ := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName)
	return grant
}

func idOfPod(pod *corev1.Pod) podID { return podID{pod.Namespace, pod.Name, pod.UID} }
