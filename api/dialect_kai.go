package api

import (
	"errors"
	"fmt"
	"math/big"
)

const (
	kaiFractionKey  = "gpu-fraction"
	kaiMemoryKey    = "gpu-memory"
	kaiDevicesKey   = "gpu-fraction-num-devices"
	kaiContainerKey = "gpu-fraction-container-name"
)

func parseKAI(s *source) (Request, error) {
	fraction, hasFraction := s.kaiAnnotations[kaiFractionKey]
	memory, hasMemory := s.kaiAnnotations[kaiMemoryKey]
	devices, hasDevices := s.kaiAnnotations[kaiDevicesKey]
	r := Request{GPUs: 1}
	var err error
	switch {
	case !hasFraction && !hasMemory && !hasDevices:
		return Request{}, nil
	case hasFraction == hasMemory:
		return Request{}, fmt.Errorf("set exactly one of the annotations %s and %s", kaiFractionKey, kaiMemoryKey)
	case hasFraction:
		n, _, unit, ok := splitAmount(fraction)
		if !ok || unit != "" || n.Sign() == 0 || n.Cmp(big.NewRat(1, 1)) >= 0 {
			return Request{}, invalid(kaiFractionKey, fraction, errors.New("is not valid: write a number above 0 and below 1, such as 0.25"))
		}
		r.Share = max(1, Share(floor(n.Mul(n, big.NewRat(int64(fullShare), 1)))))
	default:
		if r.Memory, err = parseMemory(memory); err != nil {
			return Request{}, invalid(kaiMemoryKey, memory, err)
		}
	}
	if hasDevices {
		n, err := span{min: 1, max: MaxGPUs}.parse(devices)
		if err != nil {
			return Request{}, invalid(kaiDevicesKey, devices, err)
		}
		r.GPUs = int(n)
	}
	return r, nil
}
