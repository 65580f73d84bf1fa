// Package sim describes GPUs to the simulated driver in test/driver.
package sim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/files"
)

// MaxGPUs is the size of the driver's tables.
const MaxGPUs = 16

// GPU is one simulated card. The driver's NVML sees a change at its next call.
type GPU struct {
	UUID, Model string
	// Minor is the N of /dev/nvidiaN.
	Minor int
	// Context is what each CUDA context takes.
	Memory, Reserved, Context api.MiB
	NUMA                      int
	// Island joins GPUs by NVLink, unless it is 0.
	Island             int
	MIG, Unified, Lost bool
	ECC                int
	// Counting XIDs up raises one with the code XID.
	XID, XIDs int
}

// Uniform returns equal GPUs. Their minor numbers run against their indexes, as they can on a
// real machine, so that every test would notice a mix-up.
func Uniform(count int, memory api.MiB) []GPU {
	gpus := make([]GPU, count)
	for i := range gpus {
		gpus[i] = GPU{UUID: fmt.Sprintf("GPU-%08x-5111-4000-8000-%012x", i, i), Model: "NVIDIA Simulated", Minor: count - 1 - i, Memory: memory}
	}
	return gpus
}

// Write sets the GPUs of the driver under a root. gpus.h explains the names of the files.
func Write(root string, gpus []GPU) error {
	list, table := filepath.Join(root, "run/nvidia-persistenced/socket"), filepath.Join(root, "tmp/nvidia-mps")
	if err := errors.Join(os.MkdirAll(filepath.Dir(list), 0o755), os.MkdirAll(filepath.Dir(table), 0o755)); err != nil {
		return err
	}
	bit := map[bool]int{true: 1}
	var text []byte
	for _, g := range gpus {
		text = fmt.Appendln(text, g.UUID, g.Minor, int(g.Memory), int(g.Reserved), int(g.Context), g.NUMA, g.Island, bit[g.MIG], bit[g.Unified], bit[g.Lost], g.ECC, g.XID, g.XIDs, g.Model)
	}
	processes, err := os.OpenFile(table, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(processes.Truncate(1<<20), processes.Chmod(0o666), processes.Close(), files.Replace(list, text, 0o644, files.Volatile))
}
