package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	containerKey        = "gpuslice.io/container"
	defaultContainerKey = "kubectl.kubernetes.io/default-container"
)

// Parser reads requests. It holds the settings that differ between sites.
type Parser struct {
	Names Names
	// HAMiMemoryFactor is the MiB in one unit of Names.Memory, in limits.
	HAMiMemoryFactor MiB
	// VolcanoMemoryFactor is the MiB in one unit of volcano.sh/vgpu-memory.
	VolcanoMemoryFactor MiB
}

// DefaultParser reads the nvidia.com names, with both factors at 1.
func DefaultParser() Parser {
	return Parser{Names: DefaultNames(), HAMiMemoryFactor: 1, VolcanoMemoryFactor: 1}
}

// A dialect reads one tool's vocabulary. A request for no GPUs means that it wasn't spoken.
type dialect struct {
	name  string
	parse func(*source) (Request, error)
}

// Parse returns the pod's request. An error quotes the value at fault and gives the fix.
func (p Parser) Parse(pod *corev1.Pod) (PodRequest, error) {
	var r PodRequest
	if err := p.checkSpelling(pod); err != nil {
		return r, err
	}
	target, err := annotationTarget(pod)
	if err != nil {
		return r, err
	}
	kaiTarget, err := namedContainer(pod, kaiContainerKey)
	if err != nil {
		return r, err
	}
	for i, c := range containers(pod) {
		s := source{resources: &c.Resources}
		if c.Name == target {
			s.annotations = pod.Annotations
		}
		if c.Name == kaiTarget || kaiTarget == "" && i == len(pod.Spec.InitContainers) {
			s.kaiAnnotations = pod.Annotations
		}
		request, err := p.parseContainer(s)
		if err != nil {
			return PodRequest{}, fmt.Errorf("container %s: %w", c.Name, err)
		}
		if request.GPUs > 0 {
			r.Containers = append(r.Containers, ContainerRequest{c.Name, lifetimeOf(&pod.Spec, c.Name), request})
		}
		if _, ok := s.quantity(p.Names.Priority); ok {
			r.Warnings = append(r.Warnings, fmt.Sprintf(
				"container %s: %s has no effect: use a PriorityClass, or %s to cap compute", c.Name, p.Names.Priority, p.Names.Cores))
		}
	}
	var selectorErr, nodeErr, gpuErr error
	r.Selector, selectorErr = ParseSelector(pod.Annotations)
	r.NodePolicy, nodeErr = parsePolicy(pod.Annotations, nodePolicyKey, hamiNodePolicyKey)
	r.GPUPolicy, gpuErr = parsePolicy(pod.Annotations, gpuPolicyKey, hamiGPUPolicyKey)
	if err := cmp.Or(selectorErr, nodeErr, gpuErr); err != nil {
		return PodRequest{}, err
	}
	return r, nil
}

func (p Parser) parseContainer(s source) (Request, error) {
	var found Request
	var spoken string
	for _, d := range []dialect{
		{string(p.Names.GPU), p.parseNVIDIA},
		{"Volcano's", p.parseVolcano},
		{"Koordinator's", parseKoordinator},
		{"KAI's", parseKAI},
		{string(timeSlicedGPU), parseTimeSliced},
	} {
		request, err := d.parse(&s)
		if err = cmp.Or(s.err, err); err != nil {
			return Request{}, err
		}
		if request.GPUs == 0 {
			continue
		}
		if spoken != "" {
			return Request{}, fmt.Errorf("asks in two dialects, with %s and %s names: keep one", spoken, d.name)
		}
		found, spoken = request, d.name
	}
	return found, nil
}

// Resources lists the resource names that are part of a request, in any dialect.
func (p Parser) Resources() []corev1.ResourceName {
	return slices.Concat(p.Names.asking(), []corev1.ResourceName{p.Names.Priority}, limitOnlyNames())
}

// limitOnlyNames lists the other tools' resource names, which mean nothing in annotations.
func limitOnlyNames() []corev1.ResourceName {
	return []corev1.ResourceName{
		volcanoGPUs, volcanoMemory, volcanoPercentage, volcanoCores,
		koordShared, koordMemory, koordRatio, koordCore, koordGPU,
		timeSlicedGPU,
	}
}

// containers lists a pod's containers, init containers first.
func containers(pod *corev1.Pod) []*corev1.Container {
	all := make([]*corev1.Container, 0, len(pod.Spec.InitContainers)+len(pod.Spec.Containers))
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// annotationTarget names the container that a request in annotations is for.
func annotationTarget(pod *corev1.Pod) (string, error) {
	if name, err := namedContainer(pod, containerKey); name != "" || err != nil {
		return name, err
	}
	// Like kubectl, pass over a default container that doesn't exist.
	if name, _ := namedContainer(pod, defaultContainerKey); name != "" {
		return name, nil
	}
	if len(pod.Spec.Containers) == 0 {
		return "", errors.New("the pod has no containers: add one")
	}
	return pod.Spec.Containers[0].Name, nil
}

func namedContainer(pod *corev1.Pod, key string) (string, error) {
	name, ok := pod.Annotations[key]
	if ok && !slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool { return c.Name == name }) {
		return "", invalid(key, name, errors.New("names no container of this pod: write the name of one"))
	}
	return name, nil
}

// Asks reports whether a pod asks for a GPU, or tries to: an amount that is invalid counts.
func (p Parser) Asks(pod *corev1.Pod) bool {
	asks := func(s source) bool {
		request, err := p.parseContainer(s)
		return err != nil || request.GPUs > 0
	}
	return asks(source{resources: &corev1.ResourceRequirements{}, annotations: pod.Annotations, kaiAnnotations: pod.Annotations}) ||
		slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool { return asks(source{resources: &c.Resources}) })
}
