//go:build limiter

// Package limiter tests libvgpu.so over the simulated driver, and against NVIDIA's own files.
package limiter

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuslice/gpuslice/api"
	libvgpuconfig "github.com/gpuslice/gpuslice/libvgpu-config"
	"github.com/gpuslice/gpuslice/test/internal/sim"
)

// bench is the limiter, the driver and some test programs, built one way.
type bench struct {
	dir      string
	sanitize []string
}

// run gives a limiter's hangs a deadline.
func run(env []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func must(t testing.TB, env []string, args ...string) string {
	t.Helper()
	output, err := run(env, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, output[max(0, len(output)-3000):])
	}
	return output
}

func build(t testing.TB, sanitizers string, programs ...string) bench {
	b := bench{dir: t.TempDir()}
	if sanitizers != "" {
		b.sanitize = []string{"-fsanitize=" + sanitizers, "-fno-sanitize-recover=all"}
	}
	must(t, nil, "make", "-s", "-C", "../../libvgpu", "OUT="+b.dir, "CFLAGS=-O2 -g "+strings.Join(b.sanitize, " "))
	must(t, nil, "make", "-s", "-C", "../driver", "OUT="+b.dir)
	lib := b.path("usr/lib64")
	for _, name := range programs {
		must(t, nil, slices.Concat([]string{
			"gcc", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-rdynamic", "-o", b.path(name), "testdata/" + name + ".c",
			"-L" + lib, "-l:libcuda.so.1", "-l:libnvidia-ml.so.1", "-ldl", "-lpthread",
		}, b.sanitize)...)
	}
	must(t, nil, "gcc", "-shared", "-fPIC", "-o", b.path("plugin.so"), "testdata/plugin.c")
	must(t, nil, "gcc", "-o", b.path("probe"), "../probe/probe.c", "-ldl")
	return b
}

func (b bench) path(name string) string { return filepath.Join(b.dir, name) }

// container has two GPUs, and the files that the plugin would make for slices of 1024 MiB.
type container struct {
	store  libvgpuconfig.Store
	slices []api.Slice
	dir    string
	// driver is the environment with no limiter, and env with it.
	driver, env []string
}

const containerID = "c"

func (b bench) container(t testing.TB, cores api.Percent) container {
	root, gpus := t.TempDir(), sim.Uniform(2, 16384)
	c := container{store: libvgpuconfig.Store{Dir: root}, dir: filepath.Join(root, "containers", containerID)}
	for i := range gpus {
		gpus[i].Reserved = 400
		c.slices = append(c.slices, api.Slice{UUID: gpus[i].UUID, Memory: 1024, Cores: cores})
	}
	err := errors.Join(sim.Write(root, gpus), c.store.Install(b.path("libvgpu.so")))
	if _, prepareErr := c.store.Prepare(containerID, c.slices); errors.Join(err, prepareErr) != nil {
		t.Fatal(err, prepareErr)
	}
	c.driver = []string{"SIMGPU_ROOT=" + root, "LD_LIBRARY_PATH=" + b.path("usr/lib64"), "PLUGIN=" + b.path("plugin.so")}
	// The simulated driver never frees its streams and pools.
	c.env = append(slices.Clone(c.driver), "LD_PRELOAD="+filepath.Join(c.dir, "libvgpu.so"), "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0")
	return c
}
