package api

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const (
	koordShared corev1.ResourceName = "koordinator.sh/gpu.shared"
	koordMemory corev1.ResourceName = "koordinator.sh/gpu-memory"
	koordRatio  corev1.ResourceName = "koordinator.sh/gpu-memory-ratio"
	koordCore   corev1.ResourceName = "koordinator.sh/gpu-core"
	koordGPU    corev1.ResourceName = "koordinator.sh/gpu"
)

// parseKoordinator reads amounts that are totals over all of the container's GPUs.
func parseKoordinator(s *source) (Request, error) {
	shared := s.number(koordShared, MaxGPUs)
	bytes := s.number(koordMemory, MaxGPUs*maxMemory.Bytes())
	ratio, ratioName := s.number(koordRatio, MaxGPUs*100), koordRatio
	core, coreName := s.number(koordCore, MaxGPUs*100), koordCore
	both := s.number(koordGPU, MaxGPUs*100)
	switch others := shared + bytes + ratio + core; {
	case both == 0 && others == 0:
		return Request{}, nil
	case both > 0 && others > 0:
		return Request{}, fmt.Errorf("%s stands alone: remove it, or the other koordinator.sh limits", koordGPU)
	case both > 0:
		ratio, core, ratioName, coreName = both, both, koordGPU, koordGPU
	case (bytes > 0) == (ratio > 0):
		return Request{}, fmt.Errorf("set exactly one of %s and %s", koordMemory, koordRatio)
	}

	gpus := cmp.Or(shared, ratio/100, core/100, 1)
	if err := cmp.Or(checkTotal(ratioName, ratio, gpus, shared > 0), checkTotal(coreName, core, gpus, shared > 0)); err != nil {
		return Request{}, err
	}
	if ratio == 100*gpus && core == 100*gpus {
		return wholeGPUs(int(gpus)), nil
	}
	r := Request{GPUs: int(gpus), Share: Share(ratio) * onePercent / Share(gpus), Cores: Percent(core / gpus)}
	if bytes > 0 {
		if each := bytes / gpus; each < mebibyte || each > maxMemory.Bytes() {
			q, _ := s.quantity(koordMemory)
			return Request{}, invalid(koordMemory, q.String(), fmt.Errorf("is not between 1Mi and %s for each GPU: it counts bytes, so write an amount such as 4Gi", maxMemory))
		}
		r.Memory = bytesToMiB((bytes-1)/gpus + 1)
	}
	return r, nil
}

// checkTotal checks that a percentage can be divided among the GPUs.
func checkTotal(name corev1.ResourceName, total, gpus int64, shared bool) error {
	switch {
	case shared && total%gpus != 0, total > 0 && total < gpus:
		return fmt.Errorf("%s=%d doesn't divide among %d GPUs: write a multiple of %d", name, total, gpus, gpus)
	case !shared && total > 100 && total%100 != 0:
		return fmt.Errorf("%s=%d is not valid: write at most 100 or a multiple of 100, or set %s", name, total, koordShared)
	case total > 100*gpus:
		return fmt.Errorf("%s=%d is more than 100 for each of %d GPUs: write at most %d", name, total, gpus, 100*gpus)
	}
	return nil
}
