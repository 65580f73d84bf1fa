// Package libvgpuconfig turns a container's slices into what a limiter reads: environment
// variables, mounts, and the files behind them.
package libvgpuconfig

import (
	"fmt"
	"strings"

	"github.com/gpuslice/gpuslice/api"
)

// Env returns a container's limits as KEY=VALUE, in HAMi-core's syntax. That library reads
// "4Gi" as 4 bytes and 0 as no limit, so memory is always decimal MiB with an m.
func Env(slices []api.Slice) []string {
	if len(slices) == 0 || slices[0].Whole {
		return nil
	}
	var env []string
	for i, s := range slices {
		env = append(env, fmt.Sprintf("CUDA_DEVICE_MEMORY_LIMIT_%d=%dm", i, s.Memory))
	}
	if cores := slices[0].Cores; cores > 0 {
		env = append(env, fmt.Sprintf("CUDA_DEVICE_SM_LIMIT=%d", cores))
	}
	return env
}

// Neutral reports whether a variable could change a limit, and gives a value with which it
// doesn't. NRI can replace a pod's own variable, but can't remove it.
func Neutral(key string) (value string, affectsLimiter bool) {
	switch key {
	case "CUDA_DEVICE_MEMORY_SHARED_CACHE":
		return hamiCachePath, true
	case "CUDA_REDIRECT":
		return libraryPath, true
	case "GPU_CORE_UTILIZATION_POLICY":
		return "", true
	}
	return "", strings.HasPrefix(key, "CUDA_DEVICE_MEMORY_LIMIT") || strings.HasPrefix(key, "CUDA_DEVICE_SM_LIMIT")
}
