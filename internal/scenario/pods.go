package scenario

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
)

// workload is what Deployments, StatefulSets, ReplicaSets and Jobs have in common.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas, Parallelism, Completions *int32
		Template                           corev1.PodTemplateSpec
	}
	kind              string
	count, podsBefore int
}

func (s *Scenario) addWorkload(where, kind string, w *workload) error {
	// A Deployment's ReplicaSet has the Deployment's pods.
	if kind == "ReplicaSet" && len(w.OwnerReferences) > 0 {
		return nil
	}
	if w.Name == "" && w.GenerateName == "" {
		return fmt.Errorf("%s: the %s has no name: set metadata.name", where, kind)
	}
	w.Name = cmp.Or(w.Name, fmt.Sprint(w.GenerateName, len(s.workloads)))
	w.Namespace = cmp.Or(w.Namespace, metav1.NamespaceDefault)
	w.kind, w.podsBefore, w.count = kind, len(s.pods), int(*cmp.Or(w.Spec.Replicas, w.Spec.Parallelism, new(int32(1))))
	if w.Spec.Completions != nil {
		w.count = min(w.count, int(*w.Spec.Completions))
	}
	if w.count < 0 {
		return fmt.Errorf("%s: %s %s has %d replicas: write 0 or more", where, kind, w.Name, w.count)
	}
	s.workloads, s.replicas = append(s.workloads, *w), s.replicas+w.count
	return s.claim(where, kind, w.Namespace+"/"+w.Name)
}

func (s *Scenario) addPod(where string, pod *corev1.Pod) error {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	pod.Namespace = cmp.Or(pod.Namespace, metav1.NamespaceDefault)
	if pod.Name == "" {
		pod.Name = fmt.Sprint(cmp.Or(pod.GenerateName, "pod-"), len(s.pods))
	}
	err := s.claim(where, "pod", pod.Namespace+"/"+pod.Name)
	s.pods = append(s.pods, pod)
	return err
}

// Pods returns the pods in the order read, as the API server would have them.
func (s *Scenario) Pods() []*corev1.Pod {
	owners, nodes := map[string]bool{}, map[string]bool{}
	for _, pod := range s.pods {
		for _, owner := range pod.OwnerReferences {
			kind, name := owner.Kind, owner.Name
			if hash, ok := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; ok {
				kind, name = "Deployment", strings.TrimSuffix(name, "-"+hash)
			}
			owners[kind+"/"+pod.Namespace+"/"+name] = true
		}
	}
	for _, node := range s.nodes {
		nodes[node.Name] = true
	}
	var all []*corev1.Pod
	taken := 0
	for _, w := range s.workloads {
		all, taken = append(all, s.pods[taken:w.podsBefore]...), w.podsBefore
		for i := 0; i < w.count && !owners[w.kind+"/"+w.Namespace+"/"+w.Name]; i++ {
			template := w.Spec.Template.DeepCopy()
			template.Namespace, template.Name = w.Namespace, fmt.Sprintf("%s-%d", w.Name, i)
			all = append(all, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
		}
	}
	all = append(all, s.pods[taken:]...)
	for i, pod := range all {
		s.complete(pod, i, nodes)
	}
	return all
}

// complete leaves a pod on its node if it has a grant there or needs no GPU. Any other is placed
// afresh, which is how a cluster under another tool is compared. Volumes play no part.
func (s *Scenario) complete(pod *corev1.Pod, number int, nodes map[string]bool) {
	grant, _ := api.ReadGrant(pod.Annotations, pod.UID, pod.Spec.NodeName)
	if len(grant.Containers) == 0 {
		pod.UID = types.UID(fmt.Sprint("simulated-", number))
	}
	if !nodes[pod.Spec.NodeName] || len(grant.Containers) == 0 && s.Parser.Asks(pod) {
		pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{}
		if s.Parser.Asks(pod) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists})
		}
	}
	pod.Spec.Volumes = nil
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			defaultRequests(&list[i].Resources)
		}
	}
}

func defaultRequests(r *corev1.ResourceRequirements) {
	for name, limit := range r.Limits {
		if r.Requests == nil {
			r.Requests = corev1.ResourceList{}
		}
		if _, ok := r.Requests[name]; !ok {
			r.Requests[name] = limit
		}
	}
}
