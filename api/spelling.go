package api

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
	corev1 "k8s.io/api/core/v1"
)

// looksLikeSlice finds keys that plainly mean GPU memory or cores, however far they are spelt
// from ours. The chart's admission policy has the same pattern.
var looksLikeSlice = regexp.MustCompile(`^nvidia\.(com|io)/v?gpus?[-_.]?(mem|cor)`)

// checkSpelling refuses keys that were meant for us and would otherwise be passed over, which
// would give the pod a whole GPU, or none.
func (p Parser) checkSpelling(pod *corev1.Pod) error {
	annotations := append(asStrings(p.Names.asking()),
		containerKey, nodePolicyKey, gpuPolicyKey, modelsKey, hamiNodePolicyKey, hamiGPUPolicyKey,
		useTypeKey, noUseTypeKey, useUUIDKey, noUseUUIDKey, numaBindKey, hamiModeKey)
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if key == GrantAnnotation || key == FenceAnnotation {
			continue
		}
		if slices.Contains(limitOnlyNames(), corev1.ResourceName(key)) {
			return fmt.Errorf("%s is not read from annotations: move it to the container's resources.limits", key)
		}
		if meant := p.meant(key, annotations); meant != "" {
			return fmt.Errorf("unknown annotation %.*q: did you mean %s?", maxValueLen, key, meant)
		}
	}
	resources := asStrings(p.Resources())
	for _, c := range containers(pod) {
		for _, list := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
			for _, name := range slices.Sorted(maps.Keys(list)) {
				// Where ours is renamed, nvidia.com/gpu belongs to a device plugin.
				if meant := p.meant(string(name), resources); meant != "" && name != DefaultNames().GPU {
					return fmt.Errorf("container %s: unknown resource %.*q: did you mean %s?", c.Name, maxValueLen, name, meant)
				}
			}
		}
	}
	return nil
}

// meant returns the known key that an unknown one was meant to be, or "".
func (p Parser) meant(key string, known []string) string {
	lower := strings.ToLower(key)
	domain, name, _ := strings.Cut(lower, "/")
	ours := strings.HasPrefix(domain, "gpuslice.")
	if !ours && !strings.HasPrefix(domain, "nvidia.") && domain != "hami.io" || slices.Contains(known, key) {
		return ""
	}
	if m := looksLikeSlice.FindStringSubmatch(lower); m != nil {
		switch {
		case m[2] == "cor":
			return string(p.Names.Cores)
		case strings.Contains(name, "perc"):
			return string(p.Names.MemoryPercentage)
		}
		return string(p.Names.Memory)
	}
	if lower == string(DefaultNames().GPU) {
		return string(p.Names.GPU)
	}
	nearest, least := "", len(name)+maxValueLen
	for _, k := range known {
		knownDomain, knownName, _ := strings.Cut(k, "/")
		// HAMi keeps its own state in hami.io, under names close to some in nvidia.com.
		if domain == "hami.io" && knownDomain != domain {
			continue
		}
		if d := smetrics.WagnerFischer(name[:min(len(name), maxValueLen)], knownName, 1, 1, 1); d < least {
			nearest, least = k, d
		}
	}
	// Every key in our own domain is for us. Others' domains hold keys that aren't.
	if ours || least <= min(2, len(name)/4) {
		return nearest
	}
	return ""
}

func asStrings(names []corev1.ResourceName) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = string(name)
	}
	return out
}
