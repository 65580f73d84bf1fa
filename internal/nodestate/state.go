// Package nodestate is all that gpuslice puts on a Node object: how to work it out, write it,
// and take it off again.
package nodestate

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
)

// State is what a Node should say. Keys that it doesn't name are left alone.
type State struct {
	// An empty value means that the annotation should be absent.
	Annotations map[string]string
	// 0 means that the resource should be absent: at 0 the kubelet would reject pods that name it.
	Resources map[corev1.ResourceName]int64
	Tainted   bool
}

// Withdrawn is the state of a node that gpuslice has left. It takes resources only from a node
// that offers GPUs through us, since elsewhere they are a device plugin's.
func Withdrawn(node *corev1.Node, names api.Names) State {
	s := State{
		Annotations: map[string]string{api.InventoryAnnotation: "", api.FreeAnnotation: "", api.ResizedAnnotation: ""},
		Resources:   map[corev1.ResourceName]int64{},
	}
	if text, ok := node.Annotations[api.InventoryAnnotation]; ok {
		if inventory, err := api.ParseInventory(text); err != nil || len(inventory.GPUs) > 0 {
			s.Resources = map[corev1.ResourceName]int64{names.GPU: 0, names.Memory: 0, names.Cores: 0}
		}
	}
	return s
}

// Write brings the node to the state. It writes nothing if it is there already.
func (s State) Write(ctx context.Context, client kubernetes.Interface, node *corev1.Node) error {
	version := node.ResourceVersion
	patch := func(p kube.Patch, subresources ...string) error {
		// Without the precondition, a stale view could undo a taint, or lower a resource.
		p.Metadata.ResourceVersion = version
		written, err := client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, p.JSON(), metav1.PatchOptions{}, subresources...)
		if err != nil {
			return fmt.Errorf("updating node %s: %w", node.Name, err)
		}
		version = written.ResourceVersion
		return nil
	}
	if taints, changed := s.taints(node); changed {
		if err := patch(kube.Patch{Spec: &kube.PatchSpec{Taints: taints}}); err != nil {
			return err
		}
	}
	// The status takes annotations too, so the inventory and the resources change together.
	if annotations, resources := s.annotationChanges(node), s.resourceChanges(node); len(annotations)+len(resources) > 0 {
		return patch(kube.Patch{Metadata: kube.PatchMeta{Annotations: annotations}, Status: &kube.PatchStatus{Capacity: resources, Allocatable: resources}}, "status")
	}
	return nil
}

func (s State) taints(node *corev1.Node) (taints []corev1.Taint, changed bool) {
	taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == api.TaintKey })
	if s.Tainted {
		taints = append(taints, corev1.Taint{Key: api.TaintKey, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return taints, len(taints) != len(node.Spec.Taints)
}

func (s State) annotationChanges(node *corev1.Node) map[string]*string {
	changes := map[string]*string{}
	for key, want := range s.Annotations {
		if have, ok := node.Annotations[key]; want == "" && ok {
			changes[key] = nil
		} else if have != want {
			changes[key] = &want
		}
	}
	return changes
}

func (s State) resourceChanges(node *corev1.Node) map[corev1.ResourceName]*string {
	changes := map[corev1.ResourceName]*string{}
	for name, want := range s.Resources {
		for _, list := range []corev1.ResourceList{node.Status.Capacity, node.Status.Allocatable} {
			if have, ok := list[name]; want == 0 && ok {
				changes[name] = nil
			} else if have.Value() != want {
				changes[name] = new(strconv.FormatInt(want, 10))
			}
		}
	}
	return changes
}
