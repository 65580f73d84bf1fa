package api

import "fmt"

const (
	// MaxSlots is the most slots that a GPU may have.
	MaxSlots = 1_000_000
	// MaxMemoryScaling is the most that a GPU's memory may be oversold.
	MaxMemoryScaling = 100
)

// Inventory is a node's GPUs, as its plugin publishes them.
type Inventory struct {
	V    int   `json:"v"`
	GPUs []GPU `json:"gpus"`
	// Skipped lists the GPUs that are present but can't be offered.
	Skipped []SkippedGPU `json:"skipped,omitempty"`
	// Withheld says why a node with GPUs offers none.
	Withheld string `json:"withheld,omitempty"`
	// NoResize says that the node's limiter can't change a slice while it runs.
	NoResize bool `json:"noResize,omitempty"`
}

// SkippedGPU is a GPU that is left out of the inventory. Its UUID is empty if NVML can't tell it.
type SkippedGPU struct {
	UUID   string `json:"uuid,omitempty"`
	Index  int    `json:"index"`
	Reason string `json:"reason"`
}

// GPU is one physical card.
type GPU struct {
	UUID string `json:"uuid"`
	// Index is NVML's index, for display only: it can change at a reboot.
	Index int    `json:"index"`
	Model string `json:"model"`
	// Physical is NVML's total less the driver's reserve. No slice exceeds it.
	Physical MiB `json:"physicalMiB"`
	// Memory is what all slices may add up to: Physical times the node's memory scaling.
	Memory MiB `json:"memoryMiB"`
	// Foreign is held by processes outside Kubernetes. It counts against new placements only.
	Foreign MiB  `json:"foreignMiB,omitempty"`
	Slots   int  `json:"slots"`
	NUMA    int  `json:"numa"`
	Healthy bool `json:"healthy"`
	// Reason says why the GPU is not healthy.
	Reason string `json:"reason,omitempty"`
	// NVLink lists the UUIDs of the GPUs that this one reaches over NVLink.
	NVLink []string `json:"nvlink,omitempty"`
}

// ParseInventory reads the value of [InventoryAnnotation].
func ParseInventory(text string) (Inventory, error) {
	var inv Inventory
	err := decode(text, &inv)
	if err == nil {
		err = inv.complete()
	}
	if err != nil {
		return Inventory{}, fmt.Errorf("%s %w", InventoryAnnotation, err)
	}
	return inv, nil
}

// complete fills in the defaults and checks every GPU.
func (inv *Inventory) complete() error {
	if len(inv.GPUs) > MaxGPUs {
		return fmt.Errorf("lists %d GPUs, and the limit is %d", len(inv.GPUs), MaxGPUs)
	}
	seen := uuidSet{}
	for i := range inv.GPUs {
		g := &inv.GPUs[i]
		if err := seen.add(g.UUID); err != nil {
			return err
		}
		if g.Physical == 0 {
			g.Physical = g.Memory
		}
		if g.Physical < 1 || g.Physical > maxMemory || g.Memory < 1 || g.Memory > maxMemory*MaxMemoryScaling || g.Foreign < 0 || g.Foreign > maxMemory {
			return fmt.Errorf("gives %s impossible memory (physicalMiB %d, memoryMiB %d, foreignMiB %d)", g.UUID, g.Physical, g.Memory, g.Foreign)
		}
		if g.Slots < 1 || g.Slots > MaxSlots {
			return fmt.Errorf("gives %s %d slots, outside 1 to %d", g.UUID, g.Slots, MaxSlots)
		}
	}
	return nil
}

// Encode returns the value of [InventoryAnnotation], in the current version.
func (inv Inventory) Encode() string {
	inv.V = formatVersion
	if inv.GPUs == nil {
		inv.GPUs = []GPU{}
	}
	return encode(inv)
}

// Holds reports whether slices that add up to u may run on the GPU together.
func (g *GPU) Holds(u Usage) bool {
	return u.Memory <= g.Memory && u.Cores <= AllCores && u.Slots <= g.Slots && (u.Whole == 0 || u.Slots == 1)
}

// Free returns what no slice holds. A whole GPU leaves nothing.
func (g *GPU) Free(used Usage) Usage {
	if used.Whole > 0 {
		return Usage{}
	}
	return Usage{
		Memory: max(0, g.Memory-g.Foreign-used.Memory),
		Cores:  max(0, AllCores-used.Cores),
		Slots:  max(0, g.Slots-used.Slots),
	}
}

// LargestSlice returns the most memory that one more slice could get.
func (g *GPU) LargestSlice(used Usage) MiB {
	free := g.Free(used)
	if !g.Healthy || free.Slots == 0 || free.Cores == 0 {
		return 0
	}
	return min(free.Memory, g.Physical)
}

// CordonedGPUs returns the UUIDs that a node's annotations close to new slices.
func CordonedGPUs(annotations map[string]string) []string {
	return splitList(annotations[CordonAnnotation])
}
