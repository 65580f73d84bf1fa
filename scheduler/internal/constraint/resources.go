package constraint

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

type resources struct {
	need  ledger.Resources
	other []otherResource
}

type otherResource struct {
	name   corev1.ResourceName
	amount int64
	// ours marks part of a GPU request. Like the kubelet, we count it only where it is listed.
	ours bool
	miss Miss
}

func newResources(need ledger.Resources, parser api.Parser) Rule {
	r := &resources{need: need}
	for name, amount := range need.Other {
		if amount > 0 {
			r.other = append(r.other, otherResource{name, amount, slices.Contains(parser.Resources(), name), Miss("too little " + name)})
		}
	}
	slices.SortFunc(r.other, func(a, b otherResource) int { return cmp.Compare(a.name, b.name) })
	return r
}

func (r *resources) Check(n *ledger.Node) Miss {
	switch {
	case len(n.Pods) >= n.MaxPods:
		return "too many pods"
	case r.need.CPU > 0 && r.need.CPU > n.Allocatable.CPU-n.Requested.CPU:
		return "too little CPU"
	case r.need.RAM > 0 && r.need.RAM > n.Allocatable.RAM-n.Requested.RAM:
		return "too little RAM"
	case r.need.Storage > 0 && r.need.Storage > n.Allocatable.Storage-n.Requested.Storage:
		return "too little ephemeral storage"
	}
	for _, o := range r.other {
		if have, listed := n.Allocatable.Other[o.name]; (listed || !o.ours) && o.amount > have-n.Requested.Other[o.name] {
			return o.miss
		}
	}
	return ""
}

// Asking returns a copy of a pod whose one GPU container asks for something else.
func (p *Pod) Asking(request api.Request) *Pod {
	c := *p
	c.Request.Containers = slices.Clone(p.Request.Containers)
	c.Request.Containers[0].Request = request
	// Its limits spell the old request.
	r := *p.Room[0].(*resources)
	r.other = slices.DeleteFunc(slices.Clone(r.other), func(o otherResource) bool { return o.ours })
	c.Room = append(Rules{&r}, p.Room[1:]...)
	return &c
}
