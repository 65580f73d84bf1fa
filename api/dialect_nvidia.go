package api

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const timeSlicedGPU corev1.ResourceName = "nvidia.com/gpu.shared"

// parseNVIDIA reads gpuslice's own grammar, which is HAMi's with annotations added.
func (p Parser) parseNVIDIA(s *source) (Request, error) {
	n := p.Names
	limitGPUs := s.number(n.GPU, MaxGPUs)
	gpus, gpusAnnotated := merge(s, n.GPU, limitGPUs, span{max: MaxGPUs}.parse)
	memory, memoryAnnotated := merge(s, n.Memory, s.memory(n.Memory, p.HAMiMemoryFactor), parseMemory)
	percentage, percentageAnnotated := merge(s, n.MemoryPercentage, s.number(n.MemoryPercentage, 100), span{1, 100, "%"}.parse)
	cores, coresAnnotated := merge(s, n.Cores, s.number(n.Cores, 100), span{0, 100, "%"}.parse)
	sliceAnnotated := memoryAnnotated || percentageAnnotated || coresAnnotated

	if _, limited := s.quantity(n.GPU); limited && limitGPUs == 0 || gpusAnnotated && gpus == 0 {
		// Within limits a 0 overrules the rest, as in HAMi. Anywhere else it would be a surprise.
		if gpus > 0 || sliceAnnotated || !limited && (memory > 0 || percentage > 0 || cores > 0) {
			return Request{}, fmt.Errorf("%s is 0, which means no GPU, but the pod also asks for a slice: remove one of the two", n.GPU)
		}
		return Request{}, nil
	}
	switch {
	case memory > 0 || percentage > 0 || cores > 0 || sliceAnnotated:
		return slice(gpus, memory, percentage, cores), nil
	case gpus > 0:
		return wholeGPUs(int(gpus)), nil
	}
	return Request{}, nil
}

// slice applies the defaults that HAMi and Volcano share: one GPU, and an amount of memory
// before a percentage.
func slice(gpus int64, memory MiB, percentage, cores int64) Request {
	r := Request{GPUs: int(max(gpus, 1)), Memory: memory, Cores: Percent(cores)}
	if memory == 0 {
		r.Share = Share(percentage) * onePercent
	}
	return r
}

// parseTimeSliced reads the replicas of NVIDIA's device plugin.
func parseTimeSliced(s *source) (Request, error) {
	return Request{GPUs: int(s.number(timeSlicedGPU, MaxGPUs)), PerSlot: true}, nil
}
