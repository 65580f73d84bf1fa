package libvgpuconfig

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/files"
)

// limitsFile renders version 1 of the file that libvgpu/grant.c reads. Containers outlive
// upgrades, so later versions of gpuslice must go on writing it.
func (s Store) limitsFile(slices []api.Slice, unseen map[string]api.MiB) []byte {
	text := fmt.Appendf(nil, "gpuslice-limits 1\ncontext %d\n", s.ContextMemory)
	for _, slice := range slices {
		text = fmt.Appendf(text, "gpu %s %d %d %d\n", slice.UUID, slice.Memory, slice.Cores, unseen[slice.UUID])
	}
	return text
}

func (s Store) writeLimits(id string, slices []api.Slice, unseen map[string]api.MiB) error {
	return files.Replace(s.path(id, limitsName), s.limitsFile(slices, unseen), 0o644, files.Volatile)
}

// SetLimits changes a running container's limits, if it has the built-in limiter. unseen is, by
// UUID, the memory that the driver counts and the limiter doesn't, such as contexts.
func (s Store) SetLimits(id string, slices []api.Slice, unseen map[string]api.MiB) error {
	have, err := os.ReadFile(s.path(id, limitsName))
	if os.IsNotExist(err) || bytes.Equal(have, s.limitsFile(slices, unseen)) {
		return nil
	}
	return s.writeLimits(id, slices, unseen)
}

// Enforces reports whether a container's limits file holds these slices.
func (s Store) Enforces(id string, slices []api.Slice) bool {
	have, err := os.ReadFile(s.path(id, limitsName))
	for _, slice := range slices {
		if !bytes.Contains(have, fmt.Appendf(nil, "gpu %s %d %d ", slice.UUID, slice.Memory, slice.Cores)) {
			return false
		}
	}
	return err == nil
}

// writeFirstLimits fills the empty file. Nothing reads it yet, and truncating it would make ext4
// flush it at once.
func (s Store) writeFirstLimits(id string, slices []api.Slice) error {
	f, err := os.OpenFile(s.path(id, limitsName), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(s.limitsFile(slices, nil))
	return errors.Join(err, f.Close())
}
