package scheduler

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/constraint"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

const (
	maxArrivals = 500_000
	maxDemand   = 1000
)

// arrival is one pod of a simulation. Every policy sees the same ones.
type arrival struct {
	pod     *constraint.Pod
	refusal *placement.Misses
	// size is the GPU memory that it asks for, with any share taken of the first GPU.
	size api.MiB
	// finishing are the pods that end just before it comes.
	finishing []types.UID
}

func (s Simulation) random(stream uint64) *rand.Rand {
	var seed uint64
	if s.Seed != nil {
		seed = *s.Seed
	}
	return rand.New(rand.NewPCG(seed, stream))
}

func (s Simulation) arrivals(c *ledger.Cluster, capacity api.MiB) ([]arrival, error) {
	pool, total := s.pool(c)
	random := s.random(0)
	if s.Seed != nil {
		random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	}
	switch {
	case s.Demand == 0 && s.Turnover == 0:
		return pool, nil
	case !(s.Demand > 0 && s.Demand <= maxDemand) || s.Turnover < 0 || s.Seed == nil:
		return nil, fmt.Errorf("--demand and --turnover draw pods at random: pass --seed, and a --demand above 0 and up to %d", maxDemand)
	case total == 0:
		return nil, errors.New("--demand needs GPUs, and pods that ask for them: check both files")
	}
	target := api.MiB(float64(capacity) * s.Demand / 100)
	if float64(len(pool))*float64(target)/float64(total)*(1+float64(s.Turnover)) > maxArrivals {
		return nil, fmt.Errorf("that would take more than %d pods: lower --demand or --turnover, or use fewer nodes", maxArrivals)
	}
	// The pool is shuffled, so stopping early thins it at random.
	var all []arrival
	next := func() arrival {
		if len(all) < len(pool) {
			return pool[len(all)]
		}
		return pool[random.IntN(len(pool))].copy(len(all))
	}
	var demand api.MiB
	for demand < target {
		all = append(all, next())
		demand += all[len(all)-1].size
	}
	// A refused pod counts as demand until it would have finished.
	present := slices.Clone(all)
	for range len(all) * s.Turnover {
		a := next()
		for demand += a.size; demand > target && len(present) > 0; {
			i := random.IntN(len(present))
			a.finishing, demand = append(a.finishing, present[i].pod.UID), demand-present[i].size
			present[i], present = present[len(present)-1], present[:len(present)-1]
		}
		all, present = append(all, a), append(present, a)
	}
	return all, nil
}

func (s Simulation) pool(c *ledger.Cluster) (pool []arrival, total api.MiB) {
	first := slices.IndexFunc(c.Nodes(), func(n *ledger.Node) bool { return len(n.GPUs) > 0 })
	for _, object := range s.Pods {
		if object.Spec.NodeName != "" {
			continue
		}
		var a arrival
		a.pod, a.refusal = admit(object, s.Parser)
		for _, r := range a.pod.Request.Containers {
			if first >= 0 && r.Lifetime.Last == len(object.Spec.InitContainers) {
				a.size += api.MiB(r.GPUs) * r.On(&c.Nodes()[first].GPUs[0].GPU).Memory
			}
		}
		pool, total = append(pool, a), total+a.size
	}
	return pool, total
}

func (a arrival) copy(number int) arrival {
	pod, record := *a.pod, *a.pod.Pod
	record.Name = fmt.Sprintf("%s+%d", record.Name, number)
	record.UID = types.UID(record.Key())
	pod.Pod, a.pod = &record, &pod
	return a
}
