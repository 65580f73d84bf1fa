package api

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

const (
	modelsKey      = "gpuslice.io/models"
	useTypeKey     = "nvidia.com/use-gputype"
	noUseTypeKey   = "nvidia.com/nouse-gputype"
	useUUIDKey     = "nvidia.com/use-gpuuuid"
	noUseUUIDKey   = "nvidia.com/nouse-gpuuuid"
	numaBindKey    = "nvidia.com/numa-bind"
	hamiModeKey    = "nvidia.com/vgpu-mode"
	volcanoModeKey = "volcano.sh/vgpu-mode"

	// maxListLen bounds the work that one selector causes on every GPU of the cluster.
	maxListLen = 256
)

// Selector narrows the GPUs that a pod's containers may get. The zero value allows all.
type Selector struct {
	// Models and HAMiModels must both match, where set.
	Models, HAMiModels, NotModels []string
	UUIDs, NotUUIDs               []string
	// SameNUMA keeps all of a container's GPUs on one NUMA node.
	SameNUMA bool
}

// AllowsModel matches whole words in any letter case, so that A10 doesn't select an A100.
func (s *Selector) AllowsModel(model string) bool {
	if len(s.Models)+len(s.HAMiModels)+len(s.NotModels) == 0 {
		return true
	}
	have := words(model)
	matches := func(want string) bool { return strings.Contains(have, words(want)) }
	return (len(s.Models) == 0 || slices.ContainsFunc(s.Models, matches)) &&
		(len(s.HAMiModels) == 0 || slices.ContainsFunc(s.HAMiModels, matches)) &&
		!slices.ContainsFunc(s.NotModels, matches)
}

// AllowsUUID matches exactly.
func (s *Selector) AllowsUUID(uuid string) bool {
	return (len(s.UUIDs) == 0 || slices.Contains(s.UUIDs, uuid)) && !slices.Contains(s.NotUUIDs, uuid)
}

// words puts a space on both sides of each word.
func words(name string) string {
	return " " + strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), " ") + " "
}

// ParseSelector reads the annotations that narrow a pod's GPUs.
func ParseSelector(annotations map[string]string) (Selector, error) {
	var s Selector
	for _, list := range []struct {
		key  string
		into *[]string
	}{
		{modelsKey, &s.Models}, {useTypeKey, &s.HAMiModels}, {noUseTypeKey, &s.NotModels},
		{useUUIDKey, &s.UUIDs}, {noUseUUIDKey, &s.NotUUIDs},
	} {
		text := annotations[list.key]
		if strings.Count(text, ",") >= maxListLen || len(text) > maxListLen*maxValueLen {
			return s, invalid(list.key, text, errors.New("is too long: list at most 256 entries, or select nodes by label"))
		}
		*list.into = splitList(text)
	}
	if text, ok := annotations[numaBindKey]; ok {
		var err error
		if s.SameNUMA, err = strconv.ParseBool(strings.TrimSpace(text)); err != nil {
			return s, invalid(numaBindKey, text, errors.New("is not valid: write true or false"))
		}
	}
	for _, key := range []string{hamiModeKey, volcanoModeKey} {
		if text, ok := annotations[key]; ok && !slices.Contains(splitList(strings.ToLower(text)), "hami-core") {
			return s, invalid(key, text, errors.New("is not supported: gpuslice has no MIG or MPS mode, so write hami-core or remove the annotation"))
		}
	}
	return s, nil
}
