package ledger

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// Millicores is an amount of CPU.
type Millicores int64

// Bytes is an amount of RAM or disk.
type Bytes int64

// Resources is what the kubelet counts.
type Resources struct {
	CPU          Millicores
	RAM, Storage Bytes
	// Other holds huge pages and extended resources. On a node, a listed 0 differs from absence.
	Other map[corev1.ResourceName]int64
}

func newResources(list corev1.ResourceList) Resources {
	var r Resources
	for name, q := range list {
		switch name {
		case corev1.ResourceCPU:
			r.CPU = Millicores(q.MilliValue())
		case corev1.ResourceMemory:
			r.RAM = Bytes(q.Value())
		case corev1.ResourceEphemeralStorage:
			r.Storage = Bytes(q.Value())
		case corev1.ResourcePods:
		default:
			if r.Other == nil {
				r.Other = map[corev1.ResourceName]int64{}
			}
			r.Other[name] = q.Value()
		}
	}
	return r
}

func (r *Resources) add(o Resources, sign int) {
	r.CPU += o.CPU * Millicores(sign)
	r.RAM += o.RAM * Bytes(sign)
	r.Storage += o.Storage * Bytes(sign)
	for name, amount := range o.Other {
		if r.Other == nil {
			r.Other = map[corev1.ResourceName]int64{}
		}
		addCount(r.Other, name, amount*int64(sign))
	}
}

func (r Resources) clone() Resources {
	r.Other = maps.Clone(r.Other)
	return r
}
