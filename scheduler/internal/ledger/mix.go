package ledger

import (
	"iter"
	"maps"
	"math/bits"
	"strings"

	"github.com/gpuslice/gpuslice/api"
)

// Shape is a kind of GPU pod. Pods that differ only a little have the same one.
type Shape struct {
	GPUs int
	// Memory is 0 for whole GPUs.
	Memory   api.MiB
	Cores    api.Percent
	Models   Models
	CPU, RAM sizeClass
}

// sizeClass grows by one as an amount doubles.
type sizeClass uint8

// ShapeCount sums the pods of one shape.
type ShapeCount struct {
	Pods int
	CPU  Millicores
	RAM  Bytes
}

// Models is the part of a selector that is about models, in a form that can be compared.
type Models struct{ allowed, allowedByHAMi, excluded string }

func modelsOf(annotations map[string]string) Models {
	s, _ := api.ParseSelector(annotations) // A pod with an invalid one is never placed.
	return Models{strings.Join(s.Models, ","), strings.Join(s.HAMiModels, ","), strings.Join(s.NotModels, ",")}
}

// Allows reports whether the selector allows a model.
func (m Models) Allows(model string) bool {
	split := func(list string) []string { return strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) }
	s := api.Selector{Models: split(m.allowed), HAMiModels: split(m.allowedByHAMi), NotModels: split(m.excluded)}
	return s.AllowsModel(model)
}

// Mix yields the shapes of the GPU pods in the cluster, in no order.
func (c *Cluster) Mix() iter.Seq2[Shape, ShapeCount] { return maps.All(c.mix) }

// Changes counts up as pods and nodes come, go and change.
func (c *Cluster) Changes() uint64 { return c.changes }

func (c *Cluster) countShape(p *Pod, sign int) {
	h := p.Holds[0]
	s := Shape{
		GPUs: len(p.Holds), Cores: h.Cores, Models: p.models,
		CPU: sizeClass(bits.Len64(uint64(p.Resources.CPU))), RAM: sizeClass(bits.Len64(uint64(p.Resources.RAM))),
	}
	if h.Whole == 0 {
		// Ten significant bits.
		dropped := max(0, bits.Len64(uint64(h.Memory))-10)
		s.Memory = h.Memory >> dropped << dropped
	}
	sum := c.mix[s]
	sum = ShapeCount{sum.Pods + sign, sum.CPU + p.Resources.CPU*Millicores(sign), sum.RAM + p.Resources.RAM*Bytes(sign)}
	set(c.mix, s, sum, sum.Pods == 0)
}
