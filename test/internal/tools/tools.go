// Package tools gets the programs that the lab runs, at pinned versions, and caches them.
package tools

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// Set is a directory of programs.
type Set struct {
	Dir string
	// Built says that Kubernetes is the newer one, built from source, and runc has no seccomp.
	Built bool
}

// Path returns a program's path.
func (s Set) Path(name string) string { return filepath.Join(s.Dir, name) }

// The versions of the source builds are in test/tools/go.mod.
const builtKubernetes = "v1.37.2"

func condaPackages() []string {
	return []string{
		"kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3",
		"etcd=3.4.16", "runc=1.4.1", "cni-plugins=1.3.0", "kubernetes-helm=4.2.0", "sysroot_" + condaPlatform() + "=2.17",
	}
}

func condaPlatform() string {
	if runtime.GOARCH == "arm64" {
		return "linux-aarch64"
	}
	return "linux-64"
}

// OldGlibc returns a sysroot with glibc 2.17, or "" for a set that was built from source.
func (s Set) OldGlibc() string {
	if found, _ := filepath.Glob(s.Path("conda/*-conda-linux-gnu/sysroot")); len(found) > 0 {
		return found[0]
	}
	return ""
}

type program struct {
	name, source string
	// conda is its path in a conda environment, if conda-forge has it.
	conda string
}

func programs() []program {
	const cni = "github.com/containernetworking/plugins/plugins/"
	all := []program{
		{"etcd", "go.etcd.io/etcd/server/v3", "bin/etcd"},
		{"helm", "helm.sh/helm/v4/cmd/helm", "bin/helm"},
		{"runc", "github.com/opencontainers/runc", "bin/runc"},
	}
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		all = append(all, program{name, "github.com/containerd/containerd/v2/cmd/" + name, ""})
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"} {
		all = append(all, program{name, "k8s.io/kubernetes/cmd/" + name, "bin/" + name})
	}
	for _, dir := range []string{"main/bridge", "main/loopback", "ipam/host-local"} {
		all = append(all, program{path.Base(dir), cni + dir, "lib/cni/" + path.Base(dir)})
	}
	return all
}

// Repository returns the root of the checkout that holds a directory.
func Repository(dir string) (string, error) {
	for dir, _ = filepath.Abs(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "tools", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("this must run from a checkout of gpuslice: use its bin/lab")
}

// Get returns the programs, fetching or building those that the cache lacks. They come from
// conda-forge if micromamba is on PATH, unless GPUSLICE_LAB_FROM_SOURCE is set.
func Get(repository string) (Set, error) {
	module := filepath.Join(repository, "test", "tools")
	pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return Set{}, err
	}
	cache, err := cacheDir()
	if err != nil {
		return Set{}, err
	}
	_, noConda := exec.LookPath("micromamba")
	s := Set{Built: noConda != nil || os.Getenv("GPUSLICE_LAB_FROM_SOURCE") != ""}
	s.Dir = filepath.Join(cache, fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(pins, condaPackages(), s.Built))))
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return s, err
	}
	for i, p := range programs() {
		if _, missing := os.Stat(s.Path(p.name)); missing == nil {
			continue
		}
		if s.Built || p.conda == "" {
			err = s.build(module, p, fmt.Sprintf("%d of %d", i+1, len(programs())))
		} else {
			err = s.fetch(p)
		}
		if err != nil {
			return s, fmt.Errorf("getting %s: %w", p.name, err)
		}
	}
	return s, nil
}

func (s Set) fetch(p program) error {
	prefix := s.Path("conda")
	if err := install(prefix, "Kubernetes, etcd, runc, CNI and Helm", condaPackages()); err != nil {
		return fmt.Errorf("%w: set GPUSLICE_LAB_FROM_SOURCE=1 to build them instead", err)
	}
	return os.Symlink(filepath.Join(prefix, p.conda), s.Path(p.name))
}

// Conda returns a directory with some packages of conda-forge, without their dependencies.
func Conda(packages ...string) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, packages))))
	return prefix, install(prefix, strings.Join(packages, " "), append(packages, "--no-deps"))
}

func install(prefix, what string, args []string) error {
	if _, err := os.Stat(prefix + ".done"); err == nil {
		return nil
	}
	cmd := exec.Command("micromamba", append([]string{"create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, args...)...)
	if err := errors.Join(os.RemoveAll(prefix), runShowingProgress(cmd, "fetching "+what+" from conda-forge")); err != nil {
		return err
	}
	return os.WriteFile(prefix+".done", nil, 0o644)
}

func cacheDir() (string, error) {
	if cache := os.Getenv("GPUSLICE_LAB_CACHE"); cache != "" {
		return filepath.Abs(cache)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: set GPUSLICE_LAB_CACHE", err)
	}
	return filepath.Join(cache, "gpuslice-lab"), nil
}

func (s Set) build(module string, p program, position string) error {
	var flags []string
	parts := strings.Split(strings.TrimPrefix(builtKubernetes, "v"), ".")
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags = append(flags, fmt.Sprintf("-X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", pkg, builtKubernetes, parts[0], parts[1]))
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w "+strings.Join(flags, " "), "-o", s.Path(p.name+".new"), p.source)
	cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if p.name == "runc" {
		cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
	}
	if err := runShowingProgress(cmd, fmt.Sprintf("building %s (%s), once", p.name, position)); err != nil {
		return err
	}
	return os.Rename(s.Path(p.name+".new"), s.Path(p.name))
}

func runShowingProgress(cmd *exec.Cmd, what string) error {
	fmt.Fprintln(os.Stderr, "lab:", what)
	start, done := time.Now(), make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Second):
				fmt.Fprintf(os.Stderr, "lab:   still at it after %s\n", time.Since(start).Round(time.Second))
			}
		}
	}()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}
