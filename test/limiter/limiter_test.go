//go:build limiter

package limiter

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuslice/gpuslice/api"
)

func TestMemoryLimits(t *testing.T) {
	for _, sanitizers := range []string{"", "address,undefined", "thread"} {
		t.Run(cmp.Or(strings.ReplaceAll(sanitizers, ",", "_"), "plain"), func(t *testing.T) {
			t.Parallel()
			programs := []string{"memory", "process"}
			if sanitizers == "thread" {
				programs = programs[:1]
			}
			b := build(t, sanitizers, programs...)
			for _, program := range programs {
				// Older sanitizers can't cope with newer kernels' address randomization.
				launch := []string{"setarch", "-R", "env"}
				for name := range strings.FieldsSeq(must(t, b.container(t, 0).driver, append(launch, b.path(program))...)) {
					t.Run(name, func(t *testing.T) {
						// With a cap on cores, the threads go through the meter too.
						must(t, nil, slices.Concat(launch, b.container(t, 90).env, []string{b.path(program), name})...)
					})
				}
			}
		})
	}
}

func TestWithoutTheLimiterThoseTestsFail(t *testing.T) {
	b := build(t, "", "memory")
	if output, err := run(b.container(t, 0).driver, b.path("memory"), "linear"); err == nil {
		t.Fatalf("it passed: %s", output)
	}
}

func TestCoresAreAShareOfTime(t *testing.T) {
	b := build(t, "", "share")
	for _, way := range []string{"short", "long", "varied", "overlapping", "graph", "cooperative", "other", "idle"} {
		for _, cores := range []api.Percent{0, 30, 70} {
			want := map[api.Percent]int{0: 100, 30: 30, 70: 70}[cores]
			if way == "idle" {
				want = 10 // It stays below its share, and must not be slowed.
			}
			least := want - 2
			if way == "overlapping" {
				least = want * 4 / 5 // A wait between two streams' launches keeps them from overlapping.
			}
			if got, _ := strconv.Atoi(strings.TrimSpace(must(t, b.container(t, cores).env, b.path("share"), way))); got < least || got > want+2 {
				t.Errorf("%s launches with %d cores kept the GPU busy %d%% of the time", way, cores, got)
			}
		}
	}
}

func TestWhereLimitsComeFrom(t *testing.T) {
	b := build(t, "")
	probe := func(env []string, want string, args ...string) {
		t.Helper()
		if output, _ := run(env, append([]string{b.path("probe")}, args...)...); !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("probe %v printed %q, want %s", args, output, want)
		}
	}
	c := b.container(t, 0)
	probe(append(c.env, "CUDA_DEVICE_MEMORY_LIMIT_0=9g"), `total_mib=1024\n.*total_mib=1024\n$`, "info")
	probe(c.env, `^allocated 600 MiB\ngpuslice: out of memory: asked for 600 MiB on GPU-0.* uses 600 of its 1024 MiB.*\nprobe: .*\n$`, "alloc", "600", "600")
	// Those processes are dead, and not yet reaped.
	if charged, ok := c.store.Charged(containerID, c.slices[0].UUID); charged != 600 || !ok {
		t.Errorf("the plugin reads %d MiB from the ledger", charged)
	}
	if err := c.store.SetLimits(containerID, c.slices[:1], map[string]api.MiB{c.slices[0].UUID: 2000}); err != nil {
		t.Fatal(err)
	}
	probe(c.env, `total_mib=1024\n.*total_mib=0\n$`, "info")
	probe(c.env, `uses 2000 of its 1024`, "alloc", "1")
	if err := os.WriteFile(filepath.Join(c.dir, "limits", "limits"), []byte("gpuslice-limits 2\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	probe(c.env, `^gpuslice: can't read the limits.*\nprobe: .*\(800\)\n$`, "alloc", "1")

	variables := append(c.driver, "LD_PRELOAD="+b.path("libvgpu.so"), "CUDA_DEVICE_MEMORY_SHARED_CACHE="+filepath.Join(t.TempDir(), "cache"))
	with := func(more ...string) []string { return slices.Concat(variables, more) }
	probe(with(), `total_mib=15984`, "info")
	probe(with("CUDA_DEVICE_MEMORY_LIMIT=1g", "CUDA_DEVICE_MEMORY_LIMIT_1=010m"), `total_mib=1024\n.*total_mib=10\n$`, "info")
	probe(with("CUDA_DEVICE_MEMORY_LIMIT_0=1g", "CUDA_DEVICE_MEMORY_LIMIT_1=2g", "CUDA_VISIBLE_DEVICES=1"), `total_mib=2048\n$`, "info")
	probe(with("CUDA_DEVICE_MEMORY_LIMIT_0=1073741824"), `out of memory`, "alloc", "600", "600")
	probe(with("CUDA_DEVICE_MEMORY_LIMIT=1Gi"), `1Gi is not valid.*4096m`, "alloc", "1")
}

func TestAProgramThatUsesNoCUDAIsLeftAlone(t *testing.T) {
	b := build(t, "")
	c := b.container(t, 30)
	must(t, nil, "gcc", "-o", b.path("plain"), "testdata/plugin.c", "-ldl")
	if err := os.Remove(filepath.Join(c.dir, "limits", "limits")); err != nil {
		t.Fatal(err)
	}
	output := must(t, c.env, b.path("plain")) + must(t, c.env, "sh", "-c", "grep -c -e libcuda -e ledger /proc/$$/maps; grep Threads /proc/$$/status")
	if ledger, _ := os.Stat(filepath.Join(c.dir, "ledger")); output != "0\nThreads:\t1\n" || ledger.Size() != 0 {
		t.Errorf("it printed %q, and the ledger has %d bytes", output, ledger.Size())
	}
}

func TestItNeedsOnlyOldGlibcOnBothArchitectures(t *testing.T) {
	compilers := []string{"gcc"}
	if _, err := exec.LookPath("aarch64-linux-gnu-gcc"); err == nil && runtime.GOARCH != "arm64" {
		compilers = append(compilers, "aarch64-linux-gnu-gcc")
	}
	for _, compiler := range compilers {
		dir := t.TempDir()
		must(t, nil, "make", "-s", "-C", "../../libvgpu", "OUT="+dir, "CC="+compiler)
		elf := must(t, nil, "readelf", "--wide", "--dynamic", "--version-info", filepath.Join(dir, "libvgpu.so"))
		for _, m := range regexp.MustCompile(`GLIBC_2\.(\d+)`).FindAllStringSubmatch(elf, -1) {
			if minor, _ := strconv.Atoi(m[1]); minor > 17 {
				t.Errorf("built with %s, it needs %s", compiler, m[0])
			}
		}
		if !strings.Contains(elf, "GLIBC_2.17") || strings.Contains(elf, "libcuda") {
			t.Errorf("built with %s, it has these needs:\n%s", compiler, elf)
		}
	}
}

func BenchmarkOverhead(b *testing.B) {
	bench := build(b, "", "overhead")
	c := bench.container(b, 0)
	measure := func(env []string) (launch, allocate float64) {
		if _, err := fmt.Sscan(must(b, env, bench.path("overhead")), &launch, &allocate); err != nil {
			b.Fatal(err)
		}
		return launch, allocate
	}
	bareLaunch, bareAllocate := measure(c.driver)
	launch, allocate := measure(c.env)
	b.ReportMetric(launch-bareLaunch, "ns-added/launch")
	b.ReportMetric(allocate-bareAllocate, "ns-added/alloc+free")
	b.ReportMetric(allocate/bareAllocate, "times-bare/alloc+free")
}
