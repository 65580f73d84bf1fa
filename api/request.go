package api

import (
	"fmt"
	"strconv"
)

// PodRequest is all that a pod asks of gpuslice.
type PodRequest struct {
	// Containers lists the containers that ask for a GPU, init containers first.
	Containers []ContainerRequest
	Selector   Selector
	// NodePolicy and GPUPolicy are empty where the pod leaves the choice to the scheduler.
	NodePolicy, GPUPolicy Policy
	// Warnings name what was accepted but has no effect.
	Warnings []string
}

// ContainerRequest is one container's request.
type ContainerRequest struct {
	Name     string
	Lifetime Lifetime
	Request
}

// Request asks for the same slice on each of several distinct GPUs. At most one of Memory, Share
// and PerSlot is set. With none, it asks for all of each GPU's memory.
type Request struct {
	GPUs   int
	Memory MiB
	Share  Share
	// PerSlot asks for the GPU's memory divided by its slots.
	PerSlot bool
	Cores   Percent
	Whole   bool
}

// Share is a part of a GPU's physical memory, in millionths.
type Share int64

const (
	fullShare  Share = 1_000_000
	onePercent       = fullShare / 100
)

func wholeGPUs(n int) Request { return Request{GPUs: n, Cores: AllCores, Whole: true} }

// On returns the slice that the request comes to on a GPU.
func (r *Request) On(g *GPU) Slice {
	memory := g.Physical
	switch {
	case r.Memory > 0:
		memory = r.Memory
	case r.Share > 0:
		memory = g.Physical * MiB(r.Share) / MiB(fullShare)
	case r.PerSlot:
		memory = min(g.Memory/MiB(g.Slots), g.Physical)
	}
	// A limit of 0 would mean no limit.
	return Slice{UUID: g.UUID, Memory: max(memory, 1), Cores: r.Cores, Whole: r.Whole}
}

// String completes the sentence "The container needs ...".
func (r Request) String() string {
	if r.Whole {
		if r.GPUs == 1 {
			return "1 whole GPU"
		}
		return fmt.Sprintf("%d whole GPUs", r.GPUs)
	}
	text := "all the memory"
	switch {
	case r.Memory > 0:
		text = r.Memory.String()
	case r.Share > 0:
		text = strconv.FormatFloat(float64(r.Share)/float64(onePercent), 'f', -1, 64) + "% of the memory"
	case r.PerSlot:
		text = "one slot's share of the memory"
	}
	if r.Cores > 0 {
		text += fmt.Sprintf(" and %d cores", r.Cores)
	}
	if r.GPUs == 1 {
		return text + " on 1 GPU"
	}
	return fmt.Sprintf("%s on each of %d GPUs", text, r.GPUs)
}
