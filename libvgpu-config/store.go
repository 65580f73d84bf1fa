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

// Prepare writes a container's files, and returns their mounts.
func (s Store) Prepare(id string, slices []api.Slice) ([]oci.Mount, error) {
	// Only root may come near the files that containers can write.
	if err := errors.Join(os.MkdirAll(s.containers(), 0o700), os.Mkdir(s.path(id), 0o755)); err != nil {
		return nil, fmt.Errorf("preparing the limiter's files: %w", err)
	}
	p := preparation{dir: s.path(id)}
	// A preload that isn't there is only a warning to the loader, and the program runs unlimited.
	if err := os.Link(s.Library(), s.path(id, "libvgpu.so")); err != nil {
		return nil, errors.Join(fmt.Errorf("the limiter is missing (%w): run gpuslice doctor on the node", err), s.Remove(id))
	}
	if s.Contract == HAMiCore {
		p.directory(s.path(id, "vgpu"), ContainerDir, 0o777, "rw")
		p.directory(filepath.Join(s.Dir, "vgpulock"), "/tmp/vgpulock", 0o777, "rw")
		// At the default path, a process that has lost its environment still joins the accounts.
		p.file("cudevshr.cache", hamiCachePath, "", 0o666, "rw")
	} else {
		// A directory, so that a resize can replace the file in it by rename.
		p.directory(s.path(id, "limits"), ContainerDir+"/limits", 0o755, "ro")
		p.file("ledger", ContainerDir+"/ledger", "", 0o666, "rw")
		p.file("locks", ContainerDir+"/locks", "", 0o666, "rw")
		p.err = errors.Join(p.err, s.writeLimits(id, slices, nil))
	}
	p.mount(s.path(id, "libvgpu.so"), libraryPath, "ro")
	// Never LD_PRELOAD: it would kill musl programs, whose loader ignores this file.
	p.file("ld.so.preload", preloadPath, libraryPath+"\n", 0o644, "ro")
	if p.err != nil {
		return nil, errors.Join(fmt.Errorf("preparing the limiter's files: %w", p.err), s.Remove(id))
	}
	return p.mounts, nil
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

type preparation struct {
	dir    string
	mounts []oci.Mount
	err    error
}

func (p *preparation) mount(source, destination, access string) {
	p.mounts = append(p.mounts, oci.Mount{Source: source, Destination: destination, Type: "bind", Options: []string{"rbind", "rprivate", "nosuid", "nodev", access}})
}

// The modes are set afterwards, since the umask cuts those given at creation.
func (p *preparation) file(name, destination, content string, mode os.FileMode, access string) {
	source := filepath.Join(p.dir, name)
	p.err = errors.Join(p.err, os.WriteFile(source, []byte(content), mode), os.Chmod(source, mode))
	p.mount(source, destination, access)
}

func (p *preparation) directory(source, destination string, mode os.FileMode, access string) {
	p.err = errors.Join(p.err, os.MkdirAll(source, mode), os.Chmod(source, mode))
	p.mount(source, destination, access)
}
