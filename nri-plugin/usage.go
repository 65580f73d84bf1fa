//go:build linux && cgo

package nriplugin

import (
	"log/slog"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/driver"
	"github.com/gpuslice/gpuslice/nri-plugin/internal/runtime"
)

// usage is NVML's figures for processes, gathered by container.
type usage struct {
	containers map[sliceKey]use
	// foreign lists the processes that are in no container with a slice of their GPU.
	foreign []foreignProcess
}

// sliceKey is a container's ID and a GPU.
type sliceKey struct{ container, uuid string }

type use struct {
	memory      api.MiB
	utilization api.Percent
}

type foreignProcess struct {
	driver.Process
	uuid, command string
}

func attribute(cards []driver.Card, holdings []holding) usage {
	u := usage{containers: map[sliceKey]use{}}
	for _, h := range holdings {
		for _, s := range h.slices {
			u.containers[sliceKey{h.id, s.UUID}] = use{}
		}
	}
	for _, card := range cards {
		for _, p := range card.Processes {
			process, alive := runtime.ReadProcess(p.PID)
			key := sliceKey{process.Container, card.UUID}
			if sum, granted := u.containers[key]; granted {
				u.containers[key] = use{sum.memory + p.Memory, min(sum.utilization+p.Utilization, api.AllCores)}
			} else if alive {
				u.foreign = append(u.foreign, foreignProcess{p, card.UUID, process.Command})
			}
		}
	}
	return u
}

func (u usage) foreignOn(uuid string) api.MiB {
	var sum api.MiB
	for _, p := range u.foreign {
		if p.uuid == uuid {
			sum += p.Memory
		}
	}
	return sum
}

// unseenMemory is, for each slice, how far NVML's figure was above the limiter's at the last probe.
type unseenMemory map[sliceKey]api.MiB

// correctLimits rewrites each container's limits file where it is out of date: after a resize,
// or to charge memory that the limiter can't see, such as contexts and modules. The two figures
// aren't read at one instant, so only a gap that two probes in a row agree on counts.
func (m *monitor) correctLimits(o *offer) {
	store, gaps := m.config.store(), unseenMemory{}
	for _, h := range m.hooks.holdings() {
		unseen := map[string]api.MiB{}
		for _, s := range h.slices {
			key := sliceKey{h.id, s.UUID}
			if used := o.usage.containers[key].memory; used > 0 {
				charged, _ := store.Charged(h.id, s.UUID)
				gaps[key] = max(0, used-charged)
				unseen[s.UUID] = min(gaps[key], m.unseen[key])
			}
		}
		if err := store.SetLimits(h.id, h.slices, unseen); err != nil {
			if m.warned.first(h.uid, "limits") {
				slog.Error("can't update a container's limits", "pod", h.String(), "error", err)
			}
		}
	}
	m.unseen = gaps
}
