package api

import corev1 "k8s.io/api/core/v1"

const (
	volcanoGPUs       corev1.ResourceName = "volcano.sh/vgpu-number"
	volcanoMemory     corev1.ResourceName = "volcano.sh/vgpu-memory"
	volcanoPercentage corev1.ResourceName = "volcano.sh/vgpu-memory-percentage"
	volcanoCores      corev1.ResourceName = "volcano.sh/vgpu-cores"
)

// parseVolcano differs from HAMi in that a count alone is all the memory with no cores booked.
// The factor applies to an explicit amount only.
func (p Parser) parseVolcano(s *source) (Request, error) {
	gpus := s.number(volcanoGPUs, MaxGPUs)
	memory := s.memory(volcanoMemory, p.VolcanoMemoryFactor)
	percentage := s.number(volcanoPercentage, 100)
	cores := s.number(volcanoCores, 100)
	if _, counted := s.quantity(volcanoGPUs); gpus == 0 && (counted || memory == 0 && percentage == 0 && cores == 0) {
		return Request{}, nil
	}
	return slice(gpus, memory, percentage, cores), nil
}
