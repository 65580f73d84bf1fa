package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

const (
	// maxShapes is how many shapes are kept, those that hold the most first. They fit one word.
	maxShapes = 64
	// maxCosts bounds the remembered costs.
	maxCosts = 1 << 18
	// priorPods is how many pods of each whole-GPU size are expected before any is seen.
	priorPods = 0.3
	// sizeBias raises a shape by this power of its GPUs: turning a large pod away loses more.
	sizeBias = 0.3
	// maxScarcity caps how far a shape's weight is raised.
	maxScarcity = 50
)

// Learned is the mix of requests that compact expects, and what follows from it. It is a cache:
// all of it comes from the pods in the cluster, so a restart loses nothing.
type Learned struct {
	shapes []shape
	kinds  map[uint64]*gpuKind
	costs  map[demand]map[uint64]float64
	stored int
	// relearnAt is a count of the cluster's changes.
	relearnAt uint64
}

// shape is a kind of pod that is expected to come.
type shape struct {
	api.Request
	models   ledger.Models
	cpu, ram float64
	// share is its part of the pods. weight is that, raised where few nodes can still take it.
	share, weight float64
}

func (l *Learned) learn(c *ledger.Cluster) {
	shapes, pods := observedShapes(c)
	// Small clusters would otherwise break up every empty node before their first large pod.
	largest := 0
	for _, n := range c.Nodes() {
		largest = max(largest, len(n.GPUs))
	}
	for gpus := 1; gpus <= largest; gpus *= 2 {
		shapes = slices.Insert(shapes, 0, shape{Request: api.Request{GPUs: gpus, Cores: api.AllCores, Whole: true}, share: priorPods})
	}
	shapes = shapes[:min(len(shapes), maxShapes)]
	total := 0.0
	for _, s := range shapes {
		total += s.share
	}
	for i := range shapes {
		shapes[i].share /= total
	}
	// Learning costs about as much as looking at every node once, so it is spread over changes.
	*l = Learned{
		shapes: shapes, kinds: map[uint64]*gpuKind{}, costs: map[demand]map[uint64]float64{},
		relearnAt: c.Changes() + uint64(1+min(pods/8, len(c.Nodes())/6)),
	}
	l.weigh(c)
}

func observedShapes(c *ledger.Cluster) (shapes []shape, pods int) {
	type counted struct {
		ledger.Shape
		ledger.ShapeCount
		held float64
	}
	var size api.MiB
	for _, n := range c.Nodes() {
		if len(n.GPUs) > 0 {
			size = max(size, n.GPUs[0].Physical)
		}
	}
	var all []counted
	for s, count := range c.Mix() {
		all, pods = append(all, counted{s, count, float64(count.Pods*s.GPUs) * float64(cmp.Or(s.Memory, size))}), pods+count.Pods
	}
	slices.SortFunc(all, func(a, b counted) int {
		if order := cmp.Or(cmp.Compare(b.held, a.held), cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Cores, b.Cores),
			cmp.Compare(a.ShapeCount.CPU, b.ShapeCount.CPU), cmp.Compare(a.ShapeCount.RAM, b.ShapeCount.RAM)); order != 0 {
			return order
		}
		return cmp.Compare(fmt.Sprint(a.Shape), fmt.Sprint(b.Shape))
	})
	for _, s := range all {
		n := float64(s.Pods)
		next := shape{
			Request: api.Request{GPUs: s.GPUs, Memory: s.Memory, Cores: s.Cores, Whole: s.Memory == 0}, models: s.Models,
			cpu: float64(s.ShapeCount.CPU) / n, ram: float64(s.ShapeCount.RAM) / n, share: n,
		}
		if len(shapes) < maxShapes-8 {
			shapes = append(shapes, next)
			continue
		}
		// A rarer shape counts as the one most like it.
		nearest := 0
		for i := range shapes {
			if distance(&shapes[i], &next, size) < distance(&shapes[nearest], &next, size) {
				nearest = i
			}
		}
		shapes[nearest].share += n
	}
	return shapes, pods
}

func distance(a, b *shape, gpuSize api.MiB) float64 {
	apart := func(x, y float64) float64 { return math.Abs(x-y) / (x + y + 1) }
	d := 4*apart(float64(cmp.Or(a.Memory, gpuSize))*float64(a.GPUs), float64(cmp.Or(b.Memory, gpuSize))*float64(b.GPUs)) +
		apart(float64(a.Cores), float64(b.Cores)) + apart(a.cpu, b.cpu)/2
	if a.models != b.models {
		d++
	}
	return d
}

// weigh raises a shape by how little of the cluster's idle GPU is on nodes that can take it.
// That protects rare models and empty nodes.
func (l *Learned) weigh(c *ledger.Cluster) {
	var idle float64
	var usable [maxShapes]float64
	var v nodeView
	for _, n := range c.Nodes() {
		if n.LargestGap == 0 {
			continue
		}
		v.read(l, n)
		idle += v.idle
		for i := range l.shapes {
			if v.takes(&l.shapes[i], v.fitting[i]) {
				usable[i] += v.idle
			}
		}
	}
	for i := range l.shapes {
		l.shapes[i].weight = l.shapes[i].share * min(maxScarcity, (idle+1)/(usable[i]+1)) * math.Pow(float64(l.shapes[i].GPUs), sizeBias)
	}
}
