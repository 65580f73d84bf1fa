package scheduler

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/kube"
)

const (
	requiredPluginsKey = "required-plugins.noderesource.dev"
	// maxContainerName is what fits after "container." in the 63 characters of a key's name. A
	// Binding with a longer key would be accepted, and every later update of the pod refused.
	maxContainerName = 53
)

// newBinding returns the one write that gives a pod its node and its grant.
func newBinding(pod *corev1.Pod, request api.PodRequest, grant api.Grant) (*corev1.Binding, error) {
	annotations, err := requiredPlugins(pod, request)
	if err != nil {
		return nil, err
	}
	// A pod that asks for nothing may carry a grant of its own making, which must not come alive.
	if _, stale := pod.Annotations[api.GrantAnnotation]; stale || len(grant.Containers) > 0 {
		annotations[api.GrantAnnotation] = grant.Encode()
	}
	return &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, Annotations: annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: grant.Node},
	}, nil
}

// requiredPlugins returns the annotations that make the runtime refuse a GPU container while
// our plugin is away. The runtime reads only the most specific key, so each of ours takes over
// the list that it hides.
func requiredPlugins(pod *corev1.Pod, request api.PodRequest) (map[string]string, error) {
	annotations := map[string]string{}
	for _, c := range request.Containers {
		keys := []string{requiredPluginsKey + "/container." + c.Name, requiredPluginsKey + "/pod", requiredPluginsKey}
		if len(c.Name) > maxContainerName {
			keys = keys[1:]
		}
		var plugins []string
		for _, key := range keys {
			if value, ok := pod.Annotations[key]; ok {
				if yaml.Unmarshal([]byte(value), &plugins) != nil {
					return nil, fmt.Errorf(`%s=%.64q is not a list of NRI plugins: write it as ["name"]`, key, value)
				}
				break
			}
		}
		if !slices.Contains(plugins, api.PluginName) {
			plugins = append(plugins, api.PluginName)
		}
		list, err := json.Marshal(plugins)
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", keys[0], err)
		}
		annotations[keys[0]] = string(list)
	}
	return annotations, nil
}

func podRef(pod *corev1.Pod) corev1.ObjectReference {
	return kube.PodRef(pod.Namespace, pod.Name, pod.UID)
}

func describeSlice(s api.Slice) string {
	switch {
	case s.Whole:
		return "all of " + s.UUID
	case s.Cores > 0:
		return fmt.Sprintf("%s and %d cores on %s", s.Memory, s.Cores, s.UUID)
	}
	return fmt.Sprintf("%s on %s", s.Memory, s.UUID)
}
