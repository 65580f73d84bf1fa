//go:build linux && cgo

package driver

import (
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuslice/gpuslice/api"
)

// Process is one process's use of one GPU.
type Process struct {
	// PID is in the host's namespace.
	PID         int
	Memory      api.MiB
	Utilization api.Percent
}

func (d *Driver) processes(index int, device nvml.Device) []Process {
	var found []Process
	at := func(pid uint32) int {
		return slices.IndexFunc(found, func(p Process) bool { return p.PID == int(pid) })
	}
	for _, list := range []struct {
		symbol string
		read   func() ([]nvml.ProcessInfo, nvml.Return)
	}{
		{"nvmlDeviceGetComputeRunningProcesses_v3", device.GetComputeRunningProcesses},
		{"nvmlDeviceGetGraphicsRunningProcesses_v3", device.GetGraphicsRunningProcesses},
	} {
		if !d.has(list.symbol) {
			continue
		}
		infos, _ := list.read() // Not every GPU supports it.
		for _, info := range infos {
			// A process that computes and draws is in both lists, with the same memory.
			if at(info.Pid) < 0 && info.UsedGpuMemory != math.MaxUint64 {
				found = append(found, Process{PID: int(info.Pid), Memory: api.MiB((info.UsedGpuMemory + mebibyte - 1) / mebibyte)})
			}
		}
	}
	if len(found) == 0 || !d.has("nvmlDeviceGetProcessUtilization") {
		return found
	}
	// An idle process has no sample.
	samples, ret := device.GetProcessUtilization(d.sampled[index])
	for _, s := range samples {
		if i := at(s.Pid); ret == nvml.SUCCESS && i >= 0 && s.SmUtil <= uint32(api.AllCores) {
			found[i].Utilization = api.Percent(s.SmUtil)
			d.sampled[index] = max(d.sampled[index], s.TimeStamp)
		}
	}
	return found
}
