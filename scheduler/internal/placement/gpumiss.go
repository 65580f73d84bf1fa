package placement

import (
	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// gpuMiss says why one GPU can't take a slice.
type gpuMiss int

const (
	gpuFits gpuMiss = iota
	gpuUnhealthy
	gpuCordoned
	gpuNotSelected
	gpuTooSmall
	// The misses from here on can end when pods do.
	gpuInUse
	gpuTooFull
	gpuNoCores
	gpuNoSlot
	gpuOverQuota
	gpuMisses
)

// String follows "3 GPUs".
func (m gpuMiss) String() string {
	return [gpuMisses]string{
		"with room", "unhealthy", "cordoned", "not selected", "too small",
		"in use", "too full", "short of cores", "out of slots", "too large for the quota",
	}[m]
}

func (m gpuMiss) permanent() bool { return m != gpuFits && m < gpuInUse }

// check tests one more slice on a GPU where used is already taken.
func (f *fitter) check(r *api.Request, g *ledger.GPU, used api.Usage) gpuMiss {
	slice, free := r.On(&g.GPU), g.Free(used)
	switch {
	case !g.Healthy:
		return gpuUnhealthy
	case g.Cordoned:
		return gpuCordoned
	case !f.selects(g):
		return gpuNotSelected
	case slice.Memory > min(g.Physical, g.Memory):
		return gpuTooSmall
	case used.Whole > 0, slice.Cores == api.AllCores && used.Slots > 0:
		return gpuInUse
	case slice.Memory > free.Memory:
		return gpuTooFull
	case max(slice.Cores, 1) > free.Cores: // An uncapped slice would take from a full GPU's holders.
		return gpuNoCores
	case free.Slots == 0:
		return gpuNoSlot
	case slice.Memory > f.allowed.Memory:
		return gpuOverQuota
	}
	return gpuFits
}

// selects remembers the last model, since neighbouring GPUs mostly share one.
func (f *fitter) selects(g *ledger.GPU) bool {
	selector := &f.pod.Request.Selector
	if g.Model != f.lastModel || g.Model == "" {
		f.lastModel, f.lastAllowed = g.Model, selector.AllowsModel(g.Model)
	}
	return f.lastAllowed && selector.AllowsUUID(g.UUID)
}
