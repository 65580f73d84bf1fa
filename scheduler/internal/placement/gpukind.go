package placement

import (
	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

const (
	// maxSteps is the resolution of a GPU's memory in the tables.
	maxSteps = 1024
	// rareShare is the part of the mix that must fit a gap for it to have an even chance of a pod.
	rareShare = 0.03
)

// gpuKind is what the mix would do with the gaps on one kind of GPU.
type gpuKind struct {
	gpu api.GPU
	// slices has each shape's slice here, or one of no memory if it can't run here.
	slices []api.Slice
	// byMemory and byCores say what random pods would still bring to a gap, by its size.
	byMemory, byCores []filling
	stepSize          float64
	meanSlice         float64
	gaps              map[api.Usage]*gap
}

// filling is GPU memory in MiB, and the CPU and RAM that come with it.
type filling struct{ memory, cpu, ram float64 }

func (f filling) plus(o filling, times float64) filling {
	return filling{f.memory + o.memory*times, f.cpu + o.cpu*times, f.ram + o.ram*times}
}

// gap is the free part of one GPU.
type gap struct {
	memory float64
	fill   filling
	// shapes has a bit for each that fits.
	shapes uint64
}

func (l *Learned) kindOf(g *ledger.GPU) *gpuKind {
	if k := l.kinds[g.Kind]; k != nil {
		return k
	}
	steps := int(min(g.Memory, maxSteps))
	k := &gpuKind{gpu: g.GPU, slices: make([]api.Slice, len(l.shapes)), stepSize: float64(g.Memory) / float64(steps), gaps: map[api.Usage]*gap{}}
	for i := range l.shapes {
		if s := l.shapes[i].On(&g.GPU); s.Memory <= g.Physical && l.shapes[i].models.Allows(g.Model) {
			k.slices[i] = s
			k.meanSlice += float64(s.Memory) * l.shapes[i].share
		}
	}
	k.byMemory = k.table(l.shapes, steps, func(s api.Slice) int { return max(1, int(float64(s.Memory)/k.stepSize+0.5)) })
	k.byCores = k.table(l.shapes, int(api.AllCores), func(s api.Slice) int { return int(s.Cores) })
	l.kinds[g.Kind] = k
	return k
}

// table works from small gaps to large: a gap takes a random one of the pods that fit, and then
// whatever the rest of it takes. It is nil if most pods take none of this resource.
func (k *gpuKind) table(shapes []shape, steps int, size func(api.Slice) int) []filling {
	var sizes [maxShapes]int
	all, without := 0.0, 0.0
	for i, s := range k.slices {
		if sizes[i] = steps + 1; s.Memory > 0 {
			sizes[i], all = size(s), all+shapes[i].share
		}
		if sizes[i] == 0 {
			without += shapes[i].share
		}
	}
	if without > all/2 {
		return nil
	}
	table := make([]filling, steps+1)
	for free := 1; free <= steps; free++ {
		var sum filling
		chance := rareShare
		for i := range shapes {
			if s := &shapes[i]; sizes[i] <= free {
				gpus := float64(s.GPUs)
				sum = sum.plus(filling{float64(k.slices[i].Memory), s.cpu / gpus, s.ram / gpus}.plus(table[free-sizes[i]], 1), s.share*gpus)
				if sizes[i] > 0 {
					chance += s.share * gpus
				}
			}
		}
		table[free] = filling{}.plus(sum, 1/chance)
	}
	return table
}

// gapOf takes the least that memory, cores and slots each allow.
func (k *gpuKind) gapOf(free api.Usage) *gap {
	if g := k.gaps[free]; g != nil {
		return g
	}
	g := &gap{memory: float64(free.Memory)}
	for i, s := range k.slices {
		if s.Memory > 0 && s.Memory <= free.Memory && max(s.Cores, 1) <= free.Cores && free.Slots > 0 && (s.Cores < api.AllCores || free.Slots == k.gpu.Slots) {
			g.shapes |= 1 << i
		}
	}
	if g.shapes != 0 {
		g.fill = k.byMemory[min(int(g.memory/k.stepSize+1e-9), len(k.byMemory)-1)]
		if k.byCores != nil && k.byCores[free.Cores].memory < g.fill.memory {
			g.fill = k.byCores[free.Cores]
		}
		if most := float64(free.Slots) * k.meanSlice; most < g.fill.memory {
			g.fill = filling{}.plus(g.fill, most/g.fill.memory)
		}
	}
	k.gaps[free] = g
	return g
}
