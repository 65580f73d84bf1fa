package placement

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// Resize returns the next grant for a bound pod whose request has changed, on the same GPUs.
// changed is false if the grant meets the request already. An error says why there is no room,
// or that the change is more than a resize.
func Resize(c *ledger.Cluster, pod *ledger.Pod, spec *corev1.PodSpec, grant api.Grant, request api.PodRequest) (next api.Grant, changed bool, err error) {
	n := c.Node(pod.Node)
	if n == nil {
		return grant, false, nil
	}
	next = api.Grant{PodUID: grant.PodUID, Node: grant.Node, Generation: grant.Generation + 1, Containers: map[string][]api.Slice{}, Previous: map[string][]api.Slice{}}
	sameGPUs := len(request.Containers) == len(grant.Containers)
	for _, r := range request.Containers {
		sameGPUs = sameGPUs && len(grant.Containers[r.Name]) == r.GPUs
		next.Previous[r.Name] = grant.Booked(r.Name)
		for _, s := range grant.Containers[r.Name] {
			i := n.GPUIndex(s.UUID)
			if i < 0 {
				return grant, false, nil // With the GPU gone, a share of it has no size to compare.
			}
			sameGPUs = sameGPUs && s.Whole == r.Whole
			next.Containers[r.Name] = append(next.Containers[r.Name], r.On(&n.GPUs[i].GPU))
		}
	}
	switch {
	case !sameGPUs:
		return grant, true, errors.New("only the memory and cores of a slice can change while it runs: create the pod again")
	case maps.EqualFunc(next.Containers, grant.Containers, slices.Equal):
		return grant, false, nil
	case n.NoResize:
		return grant, true, fmt.Errorf("node %s doesn't use the built-in limiter, which a live resize needs: create the pod again", n.Name)
	case n.Closed() != "":
		return grant, true, fmt.Errorf("node %s: %s", n.Name, n.Closed())
	}
	after := pod.With(next, spec)
	for i, h := range after.Holds {
		if err := roomToGrow(&n.GPUs[n.GPUIndex(h.UUID)], pod.Holds[i].Usage, h.Usage, after); err != nil {
			return grant, true, err
		}
	}
	growth := after.Charge().Minus(pod.Charge())
	for _, q := range c.Quotas(pod) {
		if free := q.Hard.Minus(q.Used); growth.Memory > max(free.Memory, 0) || growth.Cores > max(free.Cores, 0) {
			return grant, true, fmt.Errorf("ResourceQuota %s has no room for %s and %d cores more: ask for less, or raise the quota", q.Name, growth.Memory, growth.Cores)
		}
	}
	return next, true, nil
}

func roomToGrow(g *ledger.GPU, before, after api.Usage, pod *ledger.Pod) error {
	growth, free := after.Minus(before), g.Free(g.Used)
	switch {
	case growth.Memory <= 0 && growth.Cores <= 0:
	case slices.ContainsFunc(pod.Slices, func(s ledger.ContainerSlice) bool { return s.UUID == g.UUID && s.Memory > g.Physical }):
		return fmt.Errorf("%s has only %s: ask for less", g.UUID, g.Physical)
	case !g.Healthy || g.Cordoned:
		return fmt.Errorf("%s is unhealthy or cordoned, so no slice of it can grow", g.UUID)
	case growth.Memory > free.Memory || growth.Cores > free.Cores:
		return fmt.Errorf("%s has room for the pod to hold at most %s and %d cores: ask for less, or wait, since it grows when there is room",
			g.UUID, before.Memory+free.Memory, before.Cores+free.Cores)
	case growth.Cores > 0 && after.Cores == api.AllCores && g.Used.Slots > before.Slots:
		return fmt.Errorf("100 cores needs %s alone, and other pods are on it: ask for fewer", g.UUID)
	}
	return nil
}
