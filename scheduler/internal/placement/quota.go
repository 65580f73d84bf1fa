package placement

import (
	"fmt"
	"math"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

func noQuota() api.Usage {
	return api.Usage{Memory: math.MaxInt32, Cores: math.MaxInt32, Slots: math.MaxInt32}
}

// allowance returns what the pod's quotas have left, or an error if that can't be enough. A
// request for a share of memory has no size until a GPU is chosen, so the fitter checks again.
func allowance(c *ledger.Cluster, pod *constraint.Pod) (api.Usage, error) {
	left := noQuota()
	if len(pod.Request.Containers) == 0 {
		return left, nil
	}
	need := leastCharge(pod.Request.Containers)
	for _, q := range c.Quotas(pod.Pod) {
		free := q.Hard.Minus(q.Used)
		var short string
		switch {
		case need.Slots > free.Slots:
			short = fmt.Sprintf("%d GPUs, with %d in use, and the pod needs %d", q.Hard.Slots, q.Used.Slots, need.Slots)
		case need.Memory > free.Memory:
			short = fmt.Sprintf("%s of GPU memory, with %s in use, and the pod needs at least %s", q.Hard.Memory, q.Used.Memory, need.Memory)
		case need.Cores > max(free.Cores, 0):
			short = fmt.Sprintf("%d cores, with %d in use, and the pod needs %d", q.Hard.Cores, q.Used.Cores, need.Cores)
		}
		if short != "" {
			return left, fmt.Errorf("ResourceQuota %s allows %s: ask for less, end other pods, or raise the quota", q.Name, short)
		}
		left = api.Usage{Memory: min(left.Memory, free.Memory), Cores: min(left.Cores, max(free.Cores, 0)), Slots: min(left.Slots, free.Slots)}
	}
	return left, nil
}

// leastCharge returns the most that the containers need at any one time, on the smallest GPUs.
func leastCharge(containers []api.ContainerRequest) api.Usage {
	var peak api.Usage
	for _, starting := range containers {
		var sum api.Usage
		for _, c := range containers {
			if step := starting.Lifetime.First; c.Lifetime.Overlaps(api.Lifetime{First: step, Last: step}) {
				sum = sum.Plus(api.Usage{Memory: max(c.Memory, 1) * api.MiB(c.GPUs), Cores: c.Cores * api.Percent(c.GPUs), Slots: c.GPUs})
			}
		}
		peak = api.Usage{Memory: max(peak.Memory, sum.Memory), Cores: max(peak.Cores, sum.Cores), Slots: max(peak.Slots, sum.Slots)}
	}
	return peak
}
