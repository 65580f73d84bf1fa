// Package cdi writes the CDI spec for a node's GPUs, and turns its edits into NRI adjustments.
package cdi

import (
	"fmt"
	"path/filepath"

	cdilib "tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/specs-go"
)

// The kind is our own, so that the spec can stand beside the NVIDIA toolkit's.
const (
	vendor   = "gpuslice.io"
	class    = "gpu"
	fileName = "gpuslice.io-gpu.json"
)

// Spec is a CDI spec with one device for each GPU, named by UUID. It never changes.
type Spec struct{ raw *specs.Spec }

// DeviceName returns a GPU's qualified CDI name.
func DeviceName(uuid string) string { return vendor + "/" + class + "=" + uuid }

// Path returns where the spec is in a CDI directory.
func Path(dir string) string { return filepath.Join(dir, fileName) }

// Read returns the spec in a CDI directory.
func Read(dir string) (*Spec, error) {
	spec, err := cdilib.ReadSpec(Path(dir), 0)
	if err != nil {
		return nil, fmt.Errorf("reading the CDI spec: %w", err)
	}
	return &Spec{spec.Spec}, nil
}

// Write validates the spec and puts it in place in one step.
func (s *Spec) Write(dir string) error {
	cache, err := cdilib.NewCache(cdilib.WithSpecDirs(dir), cdilib.WithAutoRefresh(false))
	if err == nil {
		err = cache.WriteSpec(s.raw, fileName)
	}
	if err != nil {
		return fmt.Errorf("writing the CDI spec: %w: check that --cdi-dir is writable", err)
	}
	return nil
}

// Has reports whether the spec has a GPU. A nil spec has none.
func (s *Spec) Has(uuid string) bool { return s != nil && s.device(uuid) != nil }

func (s *Spec) device(uuid string) *specs.Device {
	for i := range s.raw.Devices {
		if s.raw.Devices[i].Name == uuid {
			return &s.raw.Devices[i]
		}
	}
	return nil
}

// DeviceNodes returns the paths that a GPU alone brings into a container.
func (s *Spec) DeviceNodes(uuid string) []string {
	var paths []string
	if d := s.device(uuid); d != nil {
		for _, node := range d.ContainerEdits.DeviceNodes {
			paths = append(paths, node.Path)
		}
	}
	return paths
}

// HookPaths returns the host programs that the spec runs.
func (s *Spec) HookPaths() []string {
	var paths []string
	for _, hook := range s.raw.ContainerEdits.Hooks {
		paths = append(paths, hook.Path)
	}
	return paths
}
