package nodestate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/gpuslice/gpuslice/api"
)

// Offer is what a node's plugin has to publish.
type Offer struct {
	// Inventory is nil on a node with no GPU.
	Inventory *api.Inventory
	Parser    api.Parser
	Taint     bool
	// Rival lists the resources that the kubelet holds for a device plugin.
	Rival   []corev1.ResourceName
	Resized api.Resized
}

// Desired works out a node's state from its offer and its unfinished pods.
func Desired(node *corev1.Node, pods []*corev1.Pod, o Offer) State {
	s := Withdrawn(node, o.Parser.Names)
	if o.Inventory == nil {
		return s
	}
	s.Annotations[api.InventoryAnnotation] = o.Inventory.Encode()
	s.Annotations[api.FreeAnnotation] = describeFree(node, pods, o.Inventory)
	if len(o.Resized.Pods) > 0 {
		s.Annotations[api.ResizedAnnotation] = o.Resized.Encode()
	}
	s.Tainted = o.Taint && len(o.Rival) == 0
	if len(o.Inventory.GPUs) > 0 {
		// A device plugin that has gone leaves its resources at 0, which would reject its old users.
		for _, name := range o.Parser.Resources() {
			if q, ok := node.Status.Capacity[name]; ok && q.IsZero() {
				s.Resources[name] = 0
			}
		}
		s.publish(pods, o)
	}
	for name := range s.Resources {
		if slices.Contains(o.Rival, name) {
			delete(s.Resources, name)
		}
	}
	return s
}

// publish counts unhealthy GPUs too, and never goes below what pods request: at its next
// restart the kubelet would fail running pods that exceed a resource.
func (s State) publish(pods []*corev1.Pod, o Offer) {
	var total api.Usage
	for _, g := range o.Inventory.GPUs {
		total = total.Plus(api.Usage{Memory: g.Memory, Cores: api.AllCores, Slots: g.Slots})
	}
	requested := map[corev1.ResourceName]int64{}
	for _, pod := range pods {
		// A pod with no grant is refused anyway, and must not be able to inflate the node.
		if grant, _ := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName); len(grant.Containers) == 0 && pod.Status.Phase != corev1.PodRunning {
			continue
		}
		for name, q := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
			requested[name] += q.Value()
		}
	}
	names := o.Parser.Names
	for name, amount := range map[corev1.ResourceName]int64{names.GPU: int64(total.Slots), names.Memory: int64(total.Memory), names.Cores: int64(total.Cores)} {
		s.Resources[name] = max(amount, requested[name])
	}
}

// describeFree is the line that stands in for allocatable, which Kubernetes never decrements.
func describeFree(node *corev1.Node, pods []*corev1.Pod, inventory *api.Inventory) string {
	if inventory.Withheld != "" {
		return "nothing: " + inventory.Withheld
	}
	used := map[string]api.Usage{}
	for _, pod := range pods {
		grant, _ := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName) // The hooks refuse one that can't be read.
		for uuid, u := range grant.Held(&pod.Spec) {
			used[uuid] = used[uuid].Plus(u)
		}
	}
	var free api.Usage
	var total, largest api.MiB
	cordoned := api.CordonedGPUs(node.Annotations)
	for _, g := range inventory.GPUs {
		total += g.Memory
		if g.Healthy && !slices.Contains(cordoned, g.UUID) {
			free, largest = free.Plus(g.Free(used[g.UUID])), max(largest, g.LargestSlice(used[g.UUID]))
		}
	}
	return fmt.Sprintf("%d of %d MiB, %d cores, %d slots; largest slice %d MiB", free.Memory, total, free.Cores, free.Slots, largest)
}
