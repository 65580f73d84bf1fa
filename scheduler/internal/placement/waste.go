package placement

import (
	"math"
	"math/bits"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

// These were chosen on Alibaba's trace, where the result changes little with them.
const (
	fillWorth      = 0.9
	shortageWeight = 2
	shortageDecay  = 3
)

// nodeView is a node as the mix sees it. A trial changes a copy.
type nodeView struct {
	cpu, ram float64
	idle     float64
	fill     filling
	// For each shape, how many GPUs fit it, and their free memory.
	fitting [maxShapes]int8
	usable  [maxShapes]float32
}

// usableGap is nil for a GPU that takes no slices.
func (l *Learned) usableGap(g *ledger.GPU) *gap {
	if !g.Healthy || g.Cordoned {
		return nil
	}
	return l.kindOf(g).gapOf(g.Free(g.Used))
}

func (v *nodeView) read(l *Learned, n *ledger.Node) {
	*v = nodeView{cpu: float64(n.Allocatable.CPU - n.Requested.CPU), ram: float64(n.Allocatable.RAM - n.Requested.RAM)}
	for i := range n.GPUs {
		if g := l.usableGap(&n.GPUs[i]); g != nil {
			v.count(g, +1)
		}
	}
}

func (v *nodeView) count(g *gap, sign int8) {
	memory := g.memory * float64(sign)
	v.idle += memory
	v.fill = v.fill.plus(g.fill, float64(sign))
	for rest := g.shapes; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros64(rest)
		v.fitting[i] += sign
		v.usable[i] += float32(memory)
	}
}

func (v *nodeView) takes(s *shape, fitting int8) bool {
	return int(fitting) >= s.GPUs && s.cpu <= v.cpu && s.ram <= v.ram
}

// waste estimates, in MiB, how much of the node's idle GPU memory will never be used. It has
// three parts, and the last is the measure of Weng et al.'s fragmentation gradient descent.
func (v *nodeView) waste(shapes []shape) float64 {
	// What random pods of the mix would leave of the gaps.
	waste := v.idle - fillWorth*v.fill.memory
	// The chance that CPU or RAM runs out before they are filled.
	for _, r := range [...][2]float64{{v.cpu, v.fill.cpu}, {v.ram, v.fill.ram}} {
		if free, needed := max(r[0], 0), r[1]; needed > 1 {
			waste += shortageWeight * v.fill.memory * math.Exp(-shortageDecay*free/needed)
		}
	}
	// What the next pod couldn't use.
	for i := range shapes {
		blocked := v.idle
		if v.takes(&shapes[i], v.fitting[i]) {
			blocked -= float64(v.usable[i])
		}
		waste += shapes[i].weight * blocked
	}
	return waste
}
