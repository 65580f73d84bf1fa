package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"
	schedhelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/gpuslice/gpuslice/api"
)

// Pod is the part of a Pod object that other pods' placement depends on. The scheduler keeps
// one for every pod of the cluster, so it is small.
type Pod struct {
	// ObjectMeta keeps only the identity, labels and timestamps.
	metav1.ObjectMeta
	Node      string
	Priority  int32
	Resources Resources
	// Ports holds only those with a host port.
	Ports    []corev1.ContainerPort
	Claims   []string
	Affinity *Affinity

	// Slices is the grant, in order of container.
	Slices []ContainerSlice
	// Holds is what the grant books on each GPU.
	Holds []Hold
	// GrantProblem says why a grant that names this pod can't be read.
	GrantProblem string

	// Leaving means that the pod is being deleted or evicted. It still holds its slices.
	Leaving bool
	// Nominated means that this is room kept for a pod until its victims have left.
	Nominated bool
	scope     scope
	models    Models
}

// ContainerSlice is one slice of a grant.
type ContainerSlice struct {
	Container string
	api.Slice
}

// Hold is what a pod books on one GPU.
type Hold struct {
	UUID string
	api.Usage
}

// NewPod condenses a Pod. One that has finished is on no node.
func NewPod(pod *corev1.Pod) *Pod {
	p := &Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, CreationTimestamp: pod.CreationTimestamp,
		},
		Priority: schedhelpers.PodPriority(pod),
		Resources: newResources(resource.PodRequests(pod, resource.PodResourcesOptions{
			// During an in-place resize a pod holds the larger of what it has and what it wants.
			UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true,
		})),
		Ports:    hostPorts(&pod.Spec),
		Claims:   claimNames(pod),
		Affinity: newAffinity(pod),
		Leaving:  pod.DeletionTimestamp != nil,
	}
	p.scope, p.models = scopeOf(pod, p.Affinity), modelsOf(pod.Annotations)
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return p
	}
	grant, err := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName)
	// Only the scheduler can write a pod's own UID into its grant. Any other garbage came with
	// the manifest, and must not let its author close the node.
	if err != nil && strings.Contains(pod.Annotations[api.GrantAnnotation], string(pod.UID)) {
		p.GrantProblem = err.Error()
	}
	grant.Node = pod.Spec.NodeName
	return p.With(grant, &pod.Spec)
}

// With returns a copy of the pod that is on the grant's node and holds its slices.
func (p *Pod) With(grant api.Grant, spec *corev1.PodSpec) *Pod {
	c := *p
	c.Node, c.Slices, c.Holds = grant.Node, nil, nil
	if len(grant.Containers) == 0 {
		return &c
	}
	for _, name := range slices.Sorted(maps.Keys(grant.Containers)) {
		for _, s := range grant.Containers[name] {
			c.Slices = append(c.Slices, ContainerSlice{name, s})
		}
	}
	for uuid, u := range grant.Held(spec) {
		c.Holds = append(c.Holds, Hold{uuid, u})
	}
	slices.SortFunc(c.Holds, func(a, b Hold) int { return cmp.Compare(a.UUID, b.UUID) })
	return &c
}

// Charge returns what the pod holds over all GPUs, which is what quota counts.
func (p *Pod) Charge() api.Usage {
	var sum api.Usage
	for _, h := range p.Holds {
		sum = sum.Plus(h.Usage)
	}
	return sum
}

// Key returns namespace/name.
func (p *Pod) Key() string { return p.Namespace + "/" + p.Name }

// hostPorts leaves out plain init containers, which have ended by the time a port matters.
func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	add := func(c *corev1.Container) {
		for _, port := range c.Ports {
			if port.HostPort > 0 {
				ports = append(ports, corev1.ContainerPort{
					HostPort: port.HostPort, HostIP: cmp.Or(port.HostIP, AnyIP), Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP),
				})
			}
		}
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}

// AnyIP is the host IP of a port that is open on every address.
const AnyIP = "0.0.0.0"

func claimNames(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		if name := ClaimName(pod, &pod.Spec.Volumes[i]); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// ClaimName returns the claim behind a volume, or "".
func ClaimName(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	}
	return ""
}

// SamePlace reports whether two versions of a pod book the same room.
func (p *Pod) SamePlace(o *Pod) bool { return p.Node == o.Node && slices.Equal(p.Holds, o.Holds) }
