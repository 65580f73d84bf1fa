package libvgpuconfig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/files"
)

// Where things are in a container. The built-in limiter looks for its files beside itself.
const (
	ContainerDir  = "/usr/local/vgpu"
	libraryPath   = ContainerDir + "/libvgpu.so"
	preloadPath   = "/etc/ld.so.preload"
	hamiCachePath = "/tmp/cudevshr.cache"
)

// Contract says what a limiter expects to find.
type Contract int

// The limiters that gpuslice can serve.
const (
	Builtin Contract = iota
	HAMiCore
)

// Store keeps one directory of files for each limited container.
type Store struct {
	// Dir has the same path on the host as here.
	Dir      string
	Contract Contract
	// ContextMemory is what the built-in limiter charges for each CUDA context.
	ContextMemory api.MiB
}

// Library is the installed limiter. Each container has a hard link to it, so replacing it
// leaves the running ones alone.
func (s Store) Library() string { return filepath.Join(s.Dir, "lib", "libvgpu.so") }

func (s Store) containers() string { return filepath.Join(s.Dir, "containers") }

func (s Store) path(id string, parts ...string) string {
	return filepath.Join(append([]string{s.containers(), filepath.Base("/" + id)}, parts...)...)
}

// Install makes a library the one that new containers get. On failure they get none, and are
// refused: an older library may follow another contract.
func (s Store) Install(library string) error {
	if err := files.Install(library, s.Library()); err != nil {
		_ = os.Remove(s.Library())
		return fmt.Errorf("the limiter is missing, so slices are refused: %w: correct --limiter, or pass --limiter=none", err)
	}
	return nil
}

// Prepare gives a container its files, and returns their mounts.
func (s Store) Prepare(id string, slices []api.Slice) ([]oci.Mount, error) {
	err := os.Rename(s.spare(), s.path(id))
	if err != nil {
		err = s.layOut(s.path(id))
	}
	if err == nil && s.Contract == Builtin {
		err = s.writeFirstLimits(id, slices)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("preparing the limiter's files: %w", err), s.Remove(id))
	}
	// A preload that isn't there is only a warning to the loader, and the program runs unlimited.
	if err := os.Link(s.Library(), s.path(id, "libvgpu.so")); err != nil {
		return nil, errors.Join(fmt.Errorf("the limiter is missing (%w): run gpuslice doctor on the node", err), s.Remove(id))
	}
	return s.mounts(s.path(id)), nil
}

// Restock lays out the next container's files ahead of time, which takes most of the work out
// of Prepare. If it fails, Prepare does that work and reports why.
func (s Store) Restock() {
	if _, err := os.Stat(s.spare()); err == nil {
		return
	}
	aside := s.spare() + ".new"
	if os.RemoveAll(aside) == nil && s.layOut(aside) == nil {
		_ = os.Rename(aside, s.spare())
	}
}

func (s Store) spare() string {
	return filepath.Join(s.Dir, "spare", fmt.Sprint("contract-", s.Contract))
}

// KeepPreloads adds the lines of the image's own preload file, which our mount hides. It must
// be called before the container starts.
func (s Store) KeepPreloads(id, own string) error {
	if own = strings.TrimSpace(own); own == "" {
		return nil
	}
	// In place, since the file is mounted by now.
	return os.WriteFile(s.path(id, "ld.so.preload"), []byte(libraryPath+"\n"+own+"\n"), 0o644)
}

// Has reports whether a container has files here.
func (s Store) Has(id string) bool {
	_, err := os.Stat(s.path(id))
	return err == nil
}

// Remove deletes a container's files.
func (s Store) Remove(id string) error {
	if s.path(id) == s.containers() {
		return fmt.Errorf("%q is not a container's ID", id)
	}
	return os.RemoveAll(s.path(id))
}

// List returns the IDs of the containers that have files.
func (s Store) List() []string {
	entries, _ := os.ReadDir(s.containers()) // Before the first container there is no directory.
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.Name()
	}
	return ids
}
