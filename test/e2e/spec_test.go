//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
)

// describeSpec lists a container's devices, mounts, hooks and variables as containerd has them,
// less what differs between any two pods.
func (w *world) describeSpec(pod *corev1.Pod) string {
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	var spec oci.Spec
	w.Must(json.Unmarshal([]byte(w.sh("ctr", "--namespace=k8s.io", "containers", "info", "--spec", id)), &spec))
	lines := slices.Clone(spec.Process.Env)
	for _, d := range spec.Linux.Devices {
		lines = append(lines, fmt.Sprint("device ", d.Path, " ", d.Type, d.Major, d.Minor, d.FileMode.Perm(), *d.UID))
	}
	for _, rule := range spec.Linux.Resources.Devices {
		// NRI has no way to allow mknod, which CUDA doesn't need.
		if rule.Major != nil {
			lines = append(lines, fmt.Sprint("allow ", *rule.Major, *rule.Minor, strings.TrimSuffix(rule.Access, "m")))
		}
	}
	for _, m := range spec.Mounts {
		if !strings.Contains(m.Source, "sandboxes") && !strings.Contains(m.Source, "/kubelet/") {
			lines = append(lines, fmt.Sprint("mount ", m.Destination, " ", strings.ReplaceAll(m.Source, id, "ID"), slices.Sorted(slices.Values(m.Options))))
		}
	}
	slices.Sort(lines)
	hooks, err := json.Marshal(spec.Hooks)
	w.Must(err)
	return strings.Join(append(lines, string(hooks)), "\n")
}
